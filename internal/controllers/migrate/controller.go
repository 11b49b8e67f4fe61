// Package migrate is the controller that carries out requests. It adds the Lease, the clock and the backoff to the
// steps of package handover.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// Setup adds the migrate controllers, one for each kind.
func (o *Options) Setup(mgr ctrl.Manager, watches *pairwatch.Watches) error {
	holder, err := o.leaseManager(mgr, watches)
	if err != nil {
		return err
	}
	policyKinds, err := policies.Served(mgr.GetRESTMapper())
	if err != nil {
		return err
	}
	requests := newRequests(clock.RealClock{})
	var queues queues
	pace := &pace{cache: watches.Driver.Client}
	slots := newSlots(o.MaxLeases, clock.RealClock{}, queues.wake)
	examiner := &examiner{driver: watches.Driver, asked: make(chan struct{}, 1), changed: func() {
		for _, kind := range pair.Kinds {
			for _, name := range requests.standing(kind, "") {
				queues.wake(requestKey{kind, name})
			}
		}
	}}
	if err := errors.Join(mgr.Add(holder), mgr.Add(examiner), mgr.Add(newHistorian(mgr, watches.Options))); err != nil {
		return err
	}
	for _, kind := range pair.Kinds {
		b := watches.Controller(kind).WatchesRawSource(queues.source(kind))
		for _, policyKind := range policyKinds {
			policy := &metav1.PartialObjectMetadata{}
			policy.SetGroupVersionKind(policyKind)
			b.Watches(policy, watches.EveryPair(kind), builder.WithPredicates(installed))
		}
		if kind == pair.MachineSet {
			for _, side := range pair.Sides {
				b.Watches(pair.Machine.New(side), pairwatch.Enqueue(func(_ context.Context, member client.Object) []string {
					return requests.standing(kind, membership.SetOf(member))
				}))
			}
		} else {
			b.Watches(kind.Infra(watches.Driver.Cluster.Platform).New(), handler.Funcs{UpdateFunc: examiner.noteAdoption})
		}
		r := &reconciler{
			kind: kind, identity: watches.Options.Identity, deadline: o.Deadline, pace: pace,
			driver: watches.Driver, leases: watches.Leases, holder: holder, requests: requests, slots: slots, policyKinds: policyKinds, examiner: examiner,
		}
		if err := b.Complete(r); err != nil {
			return err
		}
	}
	return registerMetrics(requests)
}

var installed = predicate.Funcs{
	CreateFunc: func(e event.CreateEvent) bool {
		return !e.IsInInitialList && strings.HasPrefix(e.Object.GetName(), policies.Prefix)
	},
	UpdateFunc: func(event.UpdateEvent) bool { return false },
	DeleteFunc: func(event.DeleteEvent) bool { return false },
}

func (o *Options) leaseManager(mgr ctrl.Manager, watches *pairwatch.Watches) (*lease.Manager, error) {
	leases, err := coordinationclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	return lease.NewManager(lease.Config{
		Client: leases, Namespace: watches.Options.MAPINamespace, Identity: watches.Options.Identity,
		Duration: o.LeaseDuration, Observer: watches.Leases.Observer,
		Cached: func(ctx context.Context, name string) *coordinationv1.Lease {
			cached := &coordinationv1.Lease{}
			return lo.Ternary(watches.Leases.Reader.Get(ctx, client.ObjectKey{Namespace: watches.Options.MAPINamespace, Name: name}, cached) == nil, cached, nil)
		},
		OnTakeover: func(name, previous string) {
			leaseTakeovers.Inc()
			mgr.GetLogger().Info("Took over an expired Lease", "lease", name, "from", previous)
		},
	})
}

type reconciler struct {
	kind     pair.Kind
	identity string
	deadline time.Duration
	driver   *driver.Driver
	leases   *pairwatch.Leases
	holder   *lease.Manager
	requests *requests
	slots    *slots
	pace     *pace
	examiner *examiner

	policyKinds []schema.GroupVersionKind
}

func (r *reconciler) Reconcile(ctx context.Context, key ctrl.Request) (ctrl.Result, error) {
	decider := &decider{reconciler: r, request: r.requests.get(r.kind, key.Name)}
	p, err := decider.observe(ctx, key.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	defer r.requests.put(p, decider.request)
	r.requests.put(p, decider.request) // From here on, its members' events must wake a pair with a request.
	if pending(p) && !p.UnderWay() && decider.request.claim == nil && r.pace.behind(ctx, r.requests.clock.Now()) {
		return ctrl.Result{RequeueAfter: toleratedLag}, nil // It keeps its slot, or the whole line would move up.
	}

	decider.request.trial.recall(p, r.requests.clock.Now())
	_, err = r.driver.Drive(ctx, p, decider)
	if decider.request.claim != nil && p.CAPI != nil {
		r.pace.wrote(ctx, p.CAPI, r.requests.clock.Now())
	}
	decider.again = cmp.Or(max(0, decider.request.trial.note(p, r.requests.clock.Now())), decider.again)
	stuck := mapi.Rejected(err)
	if stuck {
		// Repeating it is no use. Without the Lease, the other controllers finish or roll back what they can.
		ctrl.LoggerFrom(ctx).Error(err, "Leaving the pair alone for a while")
		decider.request.rest(p, r.requests.clock.Now())
		decider.again, err = recheck, nil
	}
	if stuck || !p.UnderWay() {
		err = errors.Join(err, decider.release(ctx, p))
		r.slots.leave(requestKey{r.kind, p.Name})
	}
	if err == nil && p.MAPI != nil && !pending(p) {
		var expiry time.Duration
		expiry, err = r.freeExpiredLease(ctx, p)
		decider.again = cmp.Or(expiry, decider.again)
	}
	if err != nil {
		return ctrl.Result{Priority: new(priorityOf(p))}, err
	}
	return ctrl.Result{RequeueAfter: decider.again, Priority: new(priorityOf(p))}, nil
}

func pending(p *pair.Pair) bool { return p.MAPI != nil && p.State().HasRequest() || p.UnderWay() }

// freeExpiredLease clears the name of a holder that died with nothing left to do. It returns when to look again.
func (r *reconciler) freeExpiredLease(ctx context.Context, p *pair.Pair) (time.Duration, error) {
	if mapi.LeaseOwner(p.MAPI).UID != p.MAPI.GetUID() {
		return 0, nil
	}
	holder, remaining, err := r.leases.Holder(ctx, p.MAPI)
	if err != nil || holder == "" || remaining > 0 {
		return remaining, err
	}
	claim := claimFor(p, "")
	if err := r.holder.Acquire(ctx, claim); err != nil {
		if held, is := errors.AsType[*lease.HeldError](err); is {
			return held.Remaining, nil
		}
		return 0, err
	}
	return 0, r.holder.Release(ctx, claim, fmt.Sprintf("Freed: %s stopped renewing", holder))
}

func claimFor(p *pair.Pair, purpose string) lease.Claim {
	return lease.Claim{Lease: mapi.LeaseKey(p.MAPI).Name, Owner: new(mapi.LeaseOwner(p.MAPI)), ID: string(p.Kind) + " " + p.Name, Purpose: purpose}
}
