package pairwatch

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// Leases is a process's view of the Leases in the Machine API namespace.
type Leases struct {
	Observer *lease.Observer
	Reader   client.Reader
}

// watchLeases starts timing Leases before this process leads, so that a successor does not wait out a dead holder twice.
func watchLeases(ctx context.Context, informers cache.Cache) (*Leases, error) {
	informer, err := informers.GetInformer(ctx, &coordinationv1.Lease{})
	if err != nil {
		return nil, err
	}
	observer := lease.NewObserver(clock.RealClock{})
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { observer.Held(obj.(*coordinationv1.Lease)) },
		UpdateFunc: func(_, obj any) { observer.Held(obj.(*coordinationv1.Lease)) },
		DeleteFunc: func(obj any) {
			if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil {
				observer.Forget(name.AsNamespacedName())
			}
		},
	})
	return &Leases{Observer: observer, Reader: informers}, err
}

// Holder returns whom the Lease of a Machine API object names, and how long that hold has left: zero if it has expired.
func (l *Leases) Holder(ctx context.Context, obj client.Object) (holder string, remaining time.Duration, err error) {
	held := &coordinationv1.Lease{}
	if err := l.Reader.Get(ctx, mapi.LeaseKey(obj), held, client.UnsafeDisableDeepCopy); err != nil {
		return "", 0, client.IgnoreNotFound(err)
	}
	_, remaining = l.Observer.Held(held)
	return holderOf(held), remaining, nil
}

// Lapsed reports whether a leader's Lease exists and nobody holds it. Without leader election there is none.
func (l *Leases) Lapsed(ctx context.Context, key client.ObjectKey) bool {
	stored := &coordinationv1.Lease{}
	if l.Reader.Get(ctx, key, stored, client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	_, remaining := l.Observer.Held(stored)
	return remaining == 0
}

func holderOf(obj client.Object) string {
	return ptr.Deref(obj.(*coordinationv1.Lease).Spec.HolderIdentity, "")
}
