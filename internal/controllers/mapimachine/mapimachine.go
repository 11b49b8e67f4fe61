// Package mapimachine is Machine API on AWS: what OpenShift's machineset, machine, drain and nodelink controllers do.
// It depends on neither Cluster API nor conversion, so no fault of theirs can stop a launch or a deletion.
package mapimachine

import (
	"context"
	"errors"
	"flag"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/drain"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/hints"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/machine"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/machineset"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/metrics"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/rehearsal"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/secrets"
)

// Controllers are all the controllers of mapi-machine.
type Controllers struct {
	timings     machine.Timings
	restoreWait time.Duration
}

// BindFlags adds the flags that only mapi-machine has.
func (c *Controllers) BindFlags(flags *flag.FlagSet) {
	const period = "a duration of 1s or more, such as 90s or 5m"
	c.timings = machine.Timings{Resync: time.Minute, LaunchTimeout: 5 * time.Minute}
	process.RestoreWaitFlag(flags, &c.restoreWait)
	process.Flag(flags, &c.timings.Resync, "instance-resync", "How often instances at rest are described, in batches.", time.ParseDuration, time.Second, 1, period)
	process.Flag(flags, &c.timings.LaunchTimeout, "launch-timeout", "How long EC2 may take to list a launched instance before its Machine fails.",
		time.ParseDuration, time.Second, 1, period)
}

// ConfigureCache keeps little of each Node, and two ConfigMaps.
func ConfigureCache(options *cache.Options, mapiNamespace string) {
	named := func(name string) cache.Config {
		return cache.Config{FieldSelector: fields.OneTermEqualSelector("metadata.name", name)}
	}
	options.ByObject = map[client.Object]cache.ByObject{
		&corev1.Node{}: {Transform: nodes.Strip},
		&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{
			cloud.CloudConfig.Namespace: named(cloud.CloudConfig.Name), mapiNamespace: named(cloud.TrustedCAName),
		}},
	}
}

// Register adds the controllers to a manager whose cache has been through ConfigureCache.
func (c *Controllers) Register(ctx context.Context, mgr ctrl.Manager, mapiNamespace string) error {
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	crds := schemas.NewCache(mgr.GetCache(), mgr.GetAPIReader(), schemas.OfMAPI)
	s := store.New(mgr.GetClient(), process.Live{Reader: mgr.GetAPIReader()}, crds.Limits, mgr.GetEventRecorder("mapi-machine"))
	provider := cloud.NewProvider(mgr.GetCache(), mgr.GetAPIReader(), secrets.NewCache(mgr.GetCache(), mgr.GetAPIReader()))
	publisher := &hints.Publisher{Store: s, Provider: provider, MAPINamespace: mapiNamespace}
	return errors.Join(
		nodes.Index(ctx, mgr.GetFieldIndexer()),
		machine.New(s, provider, drain.New(clientset), clock.RealClock{}, c.timings).Register(ctx, mgr),
		machineset.New(s, provider, publisher, clock.RealClock{}, c.restoreWait).Register(ctx, mgr, crds),
		machineset.NewAnnotator(s, provider).Register(mgr),
		machineset.Voucher{Store: s, Provider: provider}.Register(mgr),
		publisher.Register(mgr),
		rehearsal.Register(mgr, provider, mapiNamespace),
		ctrlmetrics.Registry.Register(metrics.Fleet{Cache: mgr.GetCache()}),
	)
}
