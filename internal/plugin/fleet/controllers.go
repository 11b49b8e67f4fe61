package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/fitness"
	"github.com/machine-handover/machine-handover/internal/core/handover"
)

// Lease is what a Lease says.
type Lease struct {
	*coordinationv1.Lease
	// Holder is empty if the Lease is free or missing.
	Holder string
	// Expired is set if the holder has stopped renewing it.
	Expired bool
}

// Lease reads a Lease in the Machine API namespace. The controllers time expiry by watching; a command that looks
// once has to go by the API server's clock.
func (f *Fleet) Lease(ctx context.Context, name string) (Lease, error) {
	stored := &coordinationv1.Lease{}
	if err := f.cache.Get(ctx, client.ObjectKey{Namespace: f.MAPINamespace, Name: name}, stored); client.IgnoreNotFound(err) != nil {
		return Lease{}, err
	}
	lease := Lease{Lease: stored, Holder: ptr.Deref(stored.Spec.HolderIdentity, "")}
	if lease.Holder != "" && stored.Spec.RenewTime != nil {
		age := f.Now().Sub(stored.Spec.RenewTime.Time)
		lease.Expired = age > time.Duration(ptr.Deref(stored.Spec.LeaseDurationSeconds, 0))*time.Second
	}
	return lease, nil
}

// Controller says whether one of our controllers, or a manager of Cluster API, is at work.
type Controller struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	Leader  string `json:"leader,omitempty"`
	// Problem is a sentence about a controller that is not running.
	Problem string `json:"problem,omitempty"`
}

// The names of our controllers.
const (
	Sync        = string(mapi.Sync)
	Migrate     = string(mapi.Migrate)
	MAPIMachine = string(mapi.MAPIMachine)
)

// ControllerNames lists all three.
var ControllerNames = []string{Sync, Migrate, MAPIMachine}

// Controllers goes by the Deployments and the leader Leases, so one that runs with --leader-elect=false counts as not running.
func (f *Fleet) Controllers(ctx context.Context) ([]Controller, error) {
	var controllers []Controller
	for _, c := range []struct{ name, without string }{
		{Sync, "mirrors are not kept in step"},
		{Migrate, "requests are not carried out"},
		{MAPIMachine, "Machine API launches, deletes and pauses nothing"},
	} {
		name := mapi.Actor(c.name).ObjectName()
		lease, err := f.Lease(ctx, name)
		controller, evidence := Controller{Name: c.name}, "nobody holds the Lease "+name
		d := &appsv1.Deployment{}
		_ = f.cache.Get(ctx, client.ObjectKey{Namespace: f.MAPINamespace, Name: name}, d) // Without it, the Lease tells in the end.
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot tell whether the controllers run: %w", err)
		case lease.Holder != "" && fitness.Unready(d):
			evidence = "its Deployment has no ready pod"
		case lease.Expired:
			evidence = fmt.Sprintf("the Lease %s was last renewed at %s", name, lease.Spec.RenewTime.UTC().Format(time.RFC3339))
		case lease.Holder != "":
			controller.Running, controller.Leader = true, lease.Holder
		}
		if !controller.Running {
			controller.Problem = fmt.Sprintf("%s is not running (%s), so %s", c.name, evidence, c.without)
		}
		controllers = append(controllers, controller)
	}
	return controllers, nil
}

// Manager is one of Cluster API's two.
type Manager struct {
	Name       mapi.Actor
	Deployment string
}

// BothManagers returns CAPI's and the provider's.
func (f *Fleet) BothManagers() []Manager {
	return []Manager{{mapi.CAPIManager, "capi-controller-manager"}, {f.Facts.ProviderManager(), f.Facts.Provider().Deployment}}
}

// Managers goes by their Deployments: a manager that hangs fails its readiness probe. It returns none to a user who
// may not list those, or for a cluster without Cluster API.
func (f *Fleet) Managers(ctx context.Context) ([]Controller, error) {
	var managers []Controller
	for _, m := range lo.Ternary(f.Facts.Cluster == nil, nil, f.BothManagers()) {
		d, manager := &appsv1.Deployment{}, Controller{Name: string(m.Name)}
		switch err := f.cache.Get(ctx, client.ObjectKey{Namespace: f.CAPINamespace, Name: m.Deployment}, d); {
		case apierrors.IsForbidden(err):
			return nil, nil
		case client.IgnoreNotFound(err) != nil:
			return nil, fmt.Errorf("cannot tell whether Cluster API runs: %w", err)
		case err == nil && !fitness.Unready(d):
			manager.Running = true
		default:
			manager.Problem = fmt.Sprintf("%s is not running (the Deployment %s has no ready pod), so Machines under ClusterAPI are not launched, drained or deleted",
				m.Name, m.Deployment)
		}
		managers = append(managers, manager)
	}
	return managers, nil
}

// Examine returns what migrate would find against the credentials of Cluster API's managers, or nil. To a user who may
// not read those it tells only of the probe.
func (f *Fleet) Examine(ctx context.Context) (*handover.Obstacle, error) {
	if f.Facts.Cluster == nil || !f.Facts.Anchored {
		return nil, nil
	}
	unfit, err := fitness.Examine(ctx, f.Client, f.Client, f.Facts)
	return cmp.Or(unfit, handover.CheckProbe(f.Facts)), lo.Ternary(apierrors.IsForbidden(err), nil, err)
}
