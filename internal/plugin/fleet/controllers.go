package fleet

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// Controller says whether one of the three controllers has a leader.
type Controller struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	Leader  string `json:"leader,omitempty"`
	// Problem is a sentence about a controller that is not running.
	Problem string `json:"problem,omitempty"`
}

// The names of our controllers.
const (
	Sync        = "sync"
	Migrate     = "migrate"
	MAPIMachine = "mapi-machine"
)

// ControllerNames lists all three.
var ControllerNames = []string{Sync, Migrate, MAPIMachine}

// Controllers goes by the leader Leases, so one that runs with --leader-elect=false counts as not running.
func (f *Fleet) Controllers(ctx context.Context) ([]Controller, error) {
	var controllers []Controller
	for _, c := range []struct{ name, without string }{
		{Sync, "mirrors are not kept in step"},
		{Migrate, "requests are not carried out"},
		{MAPIMachine, "Machine API launches, deletes and pauses nothing"},
	} {
		name := "machine-handover-" + c.name
		lease, err := f.Lease(ctx, name)
		controller, evidence := Controller{Name: c.name}, "nobody holds the Lease "+name
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot tell whether the controllers run: %w", err)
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
