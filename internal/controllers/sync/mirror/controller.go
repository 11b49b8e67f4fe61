package mirror

import (
	"cmp"
	"context"
	"time"

	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

// What the API server rejects, or would, is tried again now and then: no watch tells when a webhook changes its mind.
const retryRejected, retryTooNew = time.Minute, 30 * time.Second

// Setup adds the sync controllers, one for each kind.
func Setup(mgr ctrl.Manager, shared *pairwatch.Shared) error {
	for _, kind := range pair.Kinds {
		r := &reconciler{
			kind: kind, driver: shared.Driver, leases: shared.Leases,
			abandonment: mapi.NewAbandonment(mgr.GetClient(), clock.RealClock{}),
		}
		if err := shared.Controller(kind).Complete(r); err != nil {
			return err
		}
	}
	if err := metrics.Registry.Register(undoneEdits); err != nil {
		return err
	}
	return metrics.Registry.Register(fleetCollector{mgr.GetCache(), shared.Options.MAPINamespace})
}

type reconciler struct {
	kind        pair.Kind
	driver      *pair.Driver
	leases      *pairwatch.Leases
	abandonment *mapi.Abandonment
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	p, err := r.driver.Observe(ctx, r.kind, request.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	pass := &pass{reconciler: r}
	step, err := r.driver.Drive(ctx, p, pass)
	switch {
	case pair.Unanswered(err) && p.MAPI != nil && p.State().HasRequest() && !p.UnderWay():
		return ctrl.Result{RequeueAfter: retryRejected}, nil // migrate reports it, and watches for the webhook's return.
	case err != nil:
		return ctrl.Result{}, err
	case p.Rejection != nil:
		return ctrl.Result{RequeueAfter: retryRejected}, nil
	case p.TooNew():
		return ctrl.Result{RequeueAfter: min(retryTooNew, cmp.Or(pass.again, retryTooNew))}, nil
	case step.WaitingFor != "":
		return ctrl.Result{RequeueAfter: pass.again}, nil
	case r.kind == pair.MachineSet:
		return ctrl.Result{}, r.tendTemplates(ctx, p)
	}
	return ctrl.Result{}, nil
}

// pass is one reconcile's pair.Decider.
type pass struct {
	*reconciler
	// again is when a wait ends that no event will end: for a Lease to expire or count as abandoned, or in giveWay.
	again time.Duration
}

func (s *pass) Next(ctx context.Context, p *pair.Pair) (pair.Step, error) {
	lease, err := s.observeLease(ctx, p)
	if err != nil {
		return pair.Step{}, err
	}
	step, err := next(p, lease)
	if wait := giveWay(p, step, time.Now()); wait > 0 {
		s.again = wait
		return pair.Step{WaitingFor: "Cluster API's first status"}, err
	}
	return step, err
}

func (s *pass) observeLease(ctx context.Context, p *pair.Pair) (state leaseState, err error) {
	s.again = 0
	if p.MAPI == nil || p.State().Authority != mapi.Migrating {
		s.abandonment.Forget(p.Name)
	} else {
		s.again, err = s.abandonment.Remaining(ctx, p.MAPI)
		state.abandoned = s.again == 0
	}
	if p.MAPI == nil || err != nil {
		return state, err
	}
	_, remaining, err := s.leases.Holder(ctx, p.MAPI)
	if state.held = remaining > 0; state.held {
		s.again = remaining
	}
	return state, err
}

func (s *pass) Done(_ *pair.Pair, step pair.Step) {
	for _, w := range step.Writes {
		for _, loss := range w.Losses {
			if !loss.Conflict {
				undoneEdits.WithLabelValues(string(s.kind)).Inc()
			}
		}
	}
}
