package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/pkg/release"
)

const (
	// askAgain is how long the webhook's no, or its silence, stands. Its yes stands until a schema changes.
	askAgain     = 20 * time.Second
	trialTimeout = 3 * time.Second
)

// TaintsAllowed asks Cluster API's webhook, in a dry run: the schema has the field a release before its gate is on.
//
// The trial's taint has a reserved key. A valid one would also be accepted halfway through an upgrade, by a manager that
// is older than the CRD and has never heard of taints.
func TaintsAllowed(ctx context.Context, c client.Writer, provider *platform.Provider, capiNamespace string) (bool, error) {
	const name = "machine-handover-trial"
	reserved := clusterv1.NodeUninitializedTaint
	trial := &clusterv1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: capiNamespace, Name: name},
		Spec: clusterv1.MachineSpec{
			ClusterName:       name,
			Bootstrap:         clusterv1.Bootstrap{DataSecretName: new(name)},
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: provider.GroupVersion.Group, Kind: provider.Machine.Name, Name: name},
			Taints:            []clusterv1.MachineTaint{{Key: reserved.Key, Effect: reserved.Effect, Propagation: clusterv1.MachineTaintPropagationAlways}},
		},
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	switch err := c.Create(ctx, trial, client.DryRunAll); {
	case err == nil:
		_, seenByWebhook := trial.Labels[clusterv1.ClusterNameLabel]
		return !seenByWebhook, nil
	case apierrors.IsInvalid(err) && strings.Contains(err.Error(), "spec.taints"):
		return !strings.Contains(err.Error(), "MachineTaintPropagation"), nil
	default:
		return false, fmt.Errorf("trying a tainted Machine in a dry run: %w", err)
	}
}

// Limits adds the webhook's word to what the schemas say. It asks only when it is asked, so a fleet at rest causes no dry run.
type Limits struct {
	schemas       func(context.Context) (release.Limits, error)
	taintsAllowed func(context.Context) (bool, error)
	clock         clock.PassiveClock

	mu sync.Mutex
	// askedUnder is what the schemas said at that time.
	asked           time.Time
	askedUnder      release.Limits
	allowed, denied bool
}

// NewLimits returns Limits whose Get suits Source.
func NewLimits(schemas func(context.Context) (release.Limits, error), taintsAllowed func(context.Context) (bool, error), clock clock.PassiveClock) *Limits {
	return &Limits{schemas: schemas, taintsAllowed: taintsAllowed, clock: clock}
}

// Get does not fail when the webhook is away, since a rollback must not wait for it. The last no stands. If there never
// was one, taints are tried, and the webhook has its say on the real write.
func (l *Limits) Get(ctx context.Context) (release.Limits, error) {
	limits, err := l.schemas(ctx)
	if err != nil {
		return limits, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if limits.Lacks(release.Taints) {
		l.allowed, l.denied = false, true
	} else if limits != l.askedUnder || !l.allowed && l.clock.Since(l.asked) >= askAgain {
		if l.allowed, err = l.taintsAllowed(ctx); err != nil {
			log.FromContext(ctx).Error(err, "Cannot tell whether Cluster API takes taints")
		} else {
			l.denied = !l.allowed
		}
		l.asked, l.askedUnder = l.clock.Now(), limits
	}
	if l.denied {
		return limits.Without(release.Taints), nil
	}
	return limits, nil
}
