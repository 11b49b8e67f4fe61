package mirror

import (
	"cmp"
	"context"
	"flag"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

// What the API server rejects, or would, is tried again now and then: no watch tells when a webhook changes its mind.
const retryRejected, retryTooNew = time.Minute, 30 * time.Second

// whileHeld is how often a pair is looked at while it waits for the rest of a restore.
const whileHeld = 2 * time.Second

// Options are sync's own flags.
type Options struct{ restoreWait time.Duration }

// BindFlags adds them.
func (o *Options) BindFlags(flags *flag.FlagSet) { process.RestoreWaitFlag(flags, &o.restoreWait) }

// Setup adds the sync controllers, one for each kind.
func (o *Options) Setup(mgr ctrl.Manager, watches *pairwatch.Watches) error {
	for _, kind := range pair.Kinds {
		r := &reconciler{
			kind: kind, driver: watches.Driver, leases: watches.Leases, restoreWait: o.restoreWait, started: sync.OnceValue(time.Now),
			abandonment: mapi.NewAbandonment(mgr.GetClient(), clock.RealClock{}),
		}
		b := watches.Controller(kind)
		if kind == pair.MachineSet {
			ownSet := pairwatch.Enqueue(func(_ context.Context, member client.Object) []string { return []string{membership.SetOf(member)} })
			for _, side := range pair.Sides {
				b.Watches(pair.Machine.New(side), ownSet, builder.WithPredicates(markChanged))
			}
			b.Watches(pair.Machine.New(pair.CAPI), watches.EveryPair(kind), builder.WithPredicates(predicate.NewPredicateFuncs(applying)))
		}
		if err := b.Complete(r); err != nil {
			return err
		}
	}
	return metrics.Registry.Register(fleetCollector{mgr.GetCache(), watches.Options.MAPINamespace})
}

type reconciler struct {
	kind        pair.Kind
	driver      *driver.Driver
	leases      *pairwatch.Leases
	abandonment *mapi.Abandonment
	restoreWait time.Duration
	started     func() time.Time
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	p, err := r.driver.Observe(ctx, r.kind, request.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	decider := &decider{reconciler: r}
	step, err := r.driver.Drive(ctx, p, decider)
	if err == nil && !decider.leaseHeld {
		err = r.record(ctx, p)
	}
	switch {
	case plan.Unanswered(err) && p.MAPI != nil && p.State().HasRequest() && !p.UnderWay():
		return ctrl.Result{RequeueAfter: retryRejected}, nil // migrate reports it, and watches for the webhook's return.
	case err != nil:
		return ctrl.Result{}, err
	case p.Rejection != nil:
		return ctrl.Result{RequeueAfter: retryRejected}, nil
	case p.TooNew:
		return ctrl.Result{RequeueAfter: min(retryTooNew, cmp.Or(decider.again, retryTooNew))}, nil
	case r.inRestore(p):
		return ctrl.Result{RequeueAfter: min(whileHeld, cmp.Or(decider.again, whileHeld))}, nil
	case step.WaitingFor != "":
		return ctrl.Result{RequeueAfter: decider.again}, nil
	case r.kind == pair.MachineSet:
		return ctrl.Result{}, r.tendTemplates(ctx, p)
	}
	return ctrl.Result{}, nil
}

// record comes last, and is no step: a webhook may deny any change to an old object, which must be mirrored all the same.
func (r *reconciler) record(ctx context.Context, p *pair.Pair) error {
	if p.UnderWay() || p.MAPI != nil && p.State().HasRequest() && !heldUp(p) {
		return nil
	}
	for _, w := range plan.Record(p) {
		switch err := safety.Patch(ctx, r.driver.Client, w.Before, w.After); {
		case mapi.Rejected(err):
			ctrl.LoggerFrom(ctx).Error(err, "Cannot write the record until the object is corrected")
		case !apierrors.IsConflict(err): // A conflict's cause wakes the pair.
			return client.IgnoreNotFound(err)
		}
	}
	return nil
}

// decider is one reconcile's driver.Decider.
type decider struct {
	*reconciler
	// again is when a wait ends that no event will end: for a Lease to expire or count as abandoned, or in giveWay.
	again     time.Duration
	leaseHeld bool
}

func (d *decider) Next(ctx context.Context, p *pair.Pair) (plan.Step, error) {
	lease, err := d.observeLease(ctx, p)
	if err = cmp.Or(err, d.readApplicants(ctx, p)); err != nil {
		return plan.Step{}, err
	}
	d.leaseHeld = lease.held
	step, err := next(p, lease, patience{d.started(), time.Now(), d.restoreWait})
	if err != nil {
		return step, err
	} else if wait := giveWay(p, step, time.Now()); wait > 0 {
		d.again = wait
		return plan.Step{WaitingFor: "another controller's write"}, nil
	}
	return d.unlessSwept(ctx, p, step)
}

func (d *decider) observeLease(ctx context.Context, p *pair.Pair) (state leaseState, err error) {
	d.again = 0
	if p.MAPI == nil || p.State().Authority != mapi.Migrating {
		d.abandonment.Forget(p.Name)
	} else {
		d.again, err = d.abandonment.Remaining(ctx, p.MAPI)
		state.abandoned = d.again == 0
	}
	if p.MAPI == nil || err != nil {
		return state, err
	}
	_, remaining, err := d.leases.Holder(ctx, p.MAPI)
	if remaining == 0 && p.Unfinished() {
		remaining = mapi.AfterCommit(p.MAPI, time.Now()) // The watch on Leases can be ahead of the one that brings Activate.
	}
	if state.held = remaining > 0; state.held {
		d.again = remaining
	}
	return state, err
}

func (d *decider) Done(_ *pair.Pair, step plan.Step) {
	for _, w := range step.Writes {
		for _, loss := range w.Losses {
			if !loss.Conflict {
				undoneEdits.WithLabelValues(string(d.kind)).Inc()
			}
		}
	}
}
