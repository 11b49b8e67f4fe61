package process

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/process/leaseguard"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

const prerequisiteInterval = 2 * time.Second

// Prerequisite returns an error that names what the cluster lacks and how to get it.
type Prerequisite func(context.Context, client.Client) error

// CRD requires that the resource is served.
func CRD(resource schema.GroupVersionResource, wayOut string) Prerequisite {
	return func(_ context.Context, c client.Client) error {
		_, err := c.RESTMapper().KindFor(resource)
		if meta.IsNoMatchError(err) {
			return fmt.Errorf("the CRD %s is missing, or does not serve %s: %s", resource.GroupResource(), resource.Version, wayOut)
		}
		return err
	}
}

// MachineAPI lists what every controller needs: a recent release, both CRDs, with authoritativeAPI, and the Infrastructure.
func MachineAPI(platform configv1.PlatformType) []Prerequisite {
	const wayOut = "this needs an OpenShift cluster with the MachineAPI capability"
	return []Prerequisite{
		recentEnough,
		CRD(schemas.MAPIMachines, wayOut), authorityField(schemas.MAPIMachines),
		CRD(schemas.MAPISets, wayOut), authorityField(schemas.MAPISets),
		CRD(configv1.GroupVersion.WithResource("infrastructures"), wayOut),
		func(ctx context.Context, c client.Client) error { return infrastructure(ctx, c, platform) },
	}
}

func authorityField(resource schema.GroupVersionResource) Prerequisite {
	return func(ctx context.Context, c client.Client) error {
		// CRD reports one that is missing.
		if s, err := schemas.Read(ctx, c, resource); s == nil || s.Gated() {
			return err
		}
		return fmt.Errorf("the CRD %s has no field spec.authoritativeAPI: turn on the feature gate MachineAPIMigration, "+
			"once oc handover doctor has said that this cluster can be taken over", resource.GroupResource())
	}
}

// errTooOld ends the process: no wait would help.
var errTooOld = errors.New("the controllers cannot run on this cluster")

// recentEnough binds mapi-machine too. It could run, but only as half a takeover.
func recentEnough(ctx context.Context, c client.Client) error {
	s, err := schemas.Read(ctx, c, schemas.CAPIMachines)
	if s == nil {
		return err
	}
	if err := (release.Limits{}).Without(s.Lacking()...).Unsupported(); err != nil {
		return fmt.Errorf("%w: %w", errTooOld, err)
	}
	return nil
}

func infrastructure(ctx context.Context, c client.Client, platform configv1.PlatformType) error {
	infra := &configv1.Infrastructure{}
	switch err := c.Get(ctx, client.ObjectKey{Name: keys.InfrastructureName}, infra); {
	case meta.IsNoMatchError(err):
		return nil // CRD reports that.
	case apierrors.IsNotFound(err):
		return errors.New(`the Infrastructure "cluster" is missing: the OpenShift installer creates it`)
	case err != nil:
		return err
	case infra.Status.InfrastructureName == "":
		return errors.New(`the Infrastructure "cluster" has no status.infrastructureName: the OpenShift installer sets it`)
	case infra.Status.PlatformStatus == nil || infra.Status.PlatformStatus.Type != platform:
		return fmt.Errorf(`the Infrastructure "cluster" does not have status.platformStatus.type %s, the only supported platform`, platform)
	}
	return nil
}

// awaitPrerequisites waits rather than exits: what is missing is usually being installed, and the log says what it is.
// The stock Leases come last, so that a process that cannot work does not keep stock from working.
func awaitPrerequisites(ctx context.Context, config *rest.Config, scheme *runtime.Scheme, all []Prerequisite, guard *leaseguard.Guard, probeAddress string) error {
	needed := runtime.NewSchemeBuilder(apiextensionsv1.AddToScheme, configv1.Install)
	if err := needed.AddToScheme(scheme); err != nil {
		return err
	}
	c, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	var reported atomic.Pointer[string]
	reported.Store(new("starting"))
	stop, err := serveNotReady(ctx, probeAddress, func() string { return *reported.Load() })
	if err != nil {
		return err
	}
	defer stop()

	return wait.PollUntilContextCancel(ctx, prerequisiteInterval, true, func(ctx context.Context) (bool, error) {
		var missing []string
		for _, prerequisite := range all {
			if err := prerequisite(ctx, c); errors.Is(err, errTooOld) {
				return false, err
			} else if err != nil {
				missing = append(missing, err.Error())
			}
		}
		if len(missing) == 0 {
			if err := guard.Acquire(ctx); err != nil {
				missing = strings.Split(err.Error(), "\n")
			}
		}
		if summary := strings.Join(missing, "\n"); len(missing) > 0 && summary != *reported.Swap(&summary) {
			ctrl.LoggerFrom(ctx).Info("Waiting for prerequisites", "missing", missing)
		}
		return len(missing) == 0, nil
	})
}
