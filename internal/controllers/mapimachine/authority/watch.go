package authority

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
)

const (
	byLease = "leavingUnderLease"
	// pausePriority puts an acknowledgement, which a handover waits for, ahead of a backlog of launches.
	pausePriority = 100
)

// NewController starts to build the controller for a kind, with the watches that its Gate needs.
func NewController(ctx context.Context, mgr ctrl.Manager, kind client.Object, list client.ObjectList) (*builder.Builder, error) {
	err := mgr.GetFieldIndexer().IndexField(ctx, kind, byLease, func(obj client.Object) []string {
		if !leavingMachineAPI(obj) {
			return nil
		}
		return []string{mapi.LeaseKey(obj).Name}
	})
	covered := func(ctx context.Context, lease client.Object) []reconcile.Request {
		return store.Requests(ctx, mgr.GetClient(), list, client.MatchingFields{byLease: lease.GetName()})
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(kind).
		Watches(kind, handler.Funcs{UpdateFunc: hurryPause}).
		Watches(&coordinationv1.Lease{}, handler.EnqueueRequestsFromMapFunc(covered)), err
}

func hurryPause(_ context.Context, e event.UpdateEvent, queue store.Queue) {
	if leavingMachineAPI(e.ObjectNew) && !acknowledged(e.ObjectNew) {
		store.Enqueue(queue, store.Request(e.ObjectNew), pausePriority)
	}
}
