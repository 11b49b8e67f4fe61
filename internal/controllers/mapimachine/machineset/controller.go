// Package machineset keeps each MachineSet at its number of Machines.
package machineset

import (
	"context"
	"errors"
	"sync"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/hints"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Reconciler is the MachineSet controller.
type Reconciler struct {
	store       *store.Store
	gate        *authority.Gate
	provider    *cloud.Provider
	hints       *hints.Publisher
	clock       clock.PassiveClock
	restoreWait time.Duration

	// requests holds, by the set's name, the request that was first seen standing.
	requests sync.Map
}

// New returns a Reconciler.
func New(s *store.Store, provider *cloud.Provider, hints *hints.Publisher, clock clock.PassiveClock, restoreWait time.Duration) *Reconciler {
	return &Reconciler{store: s, provider: provider, hints: hints, gate: authority.NewGate(s, s.TryStatus, clock), clock: clock, restoreWait: restoreWait}
}

// Register adds the controller to the manager.
func (r *Reconciler) Register(ctx context.Context, mgr ctrl.Manager, crds *schemas.Cache) error {
	b, err := authority.NewController(ctx, mgr, &mapiv1.MachineSet{}, &mapiv1.MachineSetList{})
	if err := errors.Join(err, mgr.GetFieldIndexer().IndexField(ctx, &mapiv1.Machine{}, membership.ControllerIndex, controllerOf)); err != nil {
		return err
	}
	// An upgrade can bring status fields to fill.
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return store.Requests(ctx, r.store, &mapiv1.MachineSetList{})
	})
	return b.
		Watches(schemas.Metadata(), all, builder.WithPredicates(crds.Changes())).
		Watches(&mapiv1.Machine{}, process.Gathered(r.setsOfMachine)).
		Watches(&corev1.Node{}, process.Gathered(r.setsOfNode), builder.WithPredicates(nodes.IgnoreHeartbeats)).
		Complete(r)
}

func (r *Reconciler) setsOfMachine(ctx context.Context, machine client.Object) (requests []reconcile.Request) {
	if set := keys.OwningSet(machine); set != nil {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: machine.GetNamespace(), Name: set.Name}}}
	}
	sets := &mapiv1.MachineSetList{}
	if metav1.GetControllerOfNoCopy(machine) != nil || r.store.List(ctx, sets, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	for i := range sets.Items {
		if selector, err := selectorOf(&sets.Items[i]); err == nil && selector.Matches(labels.Set(machine.GetLabels())) {
			requests = append(requests, store.Request(&sets.Items[i]))
		}
	}
	return requests
}

func (r *Reconciler) setsOfNode(ctx context.Context, node client.Object) (requests []reconcile.Request) {
	machines, _ := nodes.Machines(ctx, r.store, node.(*corev1.Node)) // The Machine controller logs this error.
	for i := range machines {
		requests = append(requests, r.setsOfMachine(ctx, &machines[i])...)
	}
	return requests
}

// pass is one look at one MachineSet.
type pass struct {
	*Reconciler
	again store.Timer
	// stored is the set as last read or written. set is that, with the changes of status yet to be saved.
	stored, set *mapiv1.MachineSet
	selector    labels.Selector
}

// Reconcile makes one pass over a MachineSet.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	stored := &mapiv1.MachineSet{}
	if err := r.store.Get(ctx, request.NamespacedName, stored); apierrors.IsNotFound(err) {
		r.gate.Forget(request.Name)
		r.requests.Delete(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}

	p := &pass{Reconciler: r, stored: stored, set: stored.DeepCopy()}
	return p.again.Result(r.store.Pass(ctx, stored, p.run, p.saveStatus))
}

func (p *pass) run(ctx context.Context) error {
	again, err := p.gate.Decide(ctx, p.set)
	p.again.After(again)
	hold := p.holdForRequest()
	if !authority.Active(p.set) && authority.OwesLastLook(p.stored) {
		p.takeLastLook(ctx)
	}
	if err != nil || !authority.Active(p.set) {
		return err
	}
	if p.set.DeletionTimestamp != nil {
		return p.release(ctx)
	}
	if p.selector, err = selectorOf(p.set); err != nil {
		p.reportInvalid(err)
		return nil
	}

	members, err := p.cachedMembers(ctx)
	if err != nil {
		return err
	}
	if grace := hold - (longestHold - announceGrace); grace > 0 {
		p.again.After(grace)
		return nil
	}
	if err := p.count(ctx, members); err != nil || hold > 0 || !p.needsWork(members) {
		return err
	}
	return p.scale(ctx)
}

// release keeps a deleted authority from waiting for sync. The garbage collector sees to the members.
func (p *pass) release(ctx context.Context) error {
	if err := p.saveStatus(ctx); err != nil {
		return err
	}
	released := p.stored.DeepCopy()
	controllerutil.RemoveFinalizer(released, keys.SyncFinalizer)
	return p.store.Save(ctx, p.stored, released)
}

func (p *pass) saveStatus(ctx context.Context) error {
	if p.stored.Status.ObservedGeneration == 0 && p.set.Status.ObservedGeneration != 0 {
		p.stored.Status.Replicas = -1 // So that the first count is in the patch even if it is zero.
	}
	saved := p.set.DeepCopy()
	if err := p.store.SaveStatus(ctx, p.stored, saved); err != nil {
		return err
	}
	p.stored, p.set = saved, saved.DeepCopy()
	return nil
}
