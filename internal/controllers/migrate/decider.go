package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// Watches wake a request that is held up. This covers what has no watch, such as a webhook's verdict.
const recheck = 30 * time.Second

// Waits that are usually short are not reported at first: that would cost each of a fleet's pairs a write.
const targetGrace, queueGrace = 3 * time.Second, 10 * time.Second

// decider is one reconcile's driver.Decider.
type decider struct {
	*reconciler
	request *request
	// again is when the pair needs another look, if no event comes first.
	again time.Duration
}

// observe reads the pair. It believes the cache about a handover under way only if it has claimed that: the cache may
// lack our last write, and taking and freeing the Lease for nothing would wake the pair again, without end.
func (d *decider) observe(ctx context.Context, name string) (*pair.Pair, error) {
	p, err := d.driver.Observe(ctx, d.kind, name)
	if err != nil || !p.UnderWay() || d.request.claim != nil {
		return p, err
	}
	return pair.Observe(ctx, d.driver.Live, p.Facts, d.kind, name)
}

func (d *decider) Next(ctx context.Context, p *pair.Pair) (plan.Step, error) {
	d.again = 0
	if p.MAPI == nil {
		return plan.Step{}, nil
	}
	if d.again = d.request.resting.left(p, d.requests.clock.Now()); d.again > 0 {
		return plan.Step{}, nil
	}
	attempt, err := d.prepare(ctx, p)
	if err != nil {
		return plan.Step{}, err
	}
	step, err := handover.Next(p, attempt)
	if err != nil {
		return step, err
	}
	if !p.UnderWay() && step.Name != handover.StepAnnounce {
		if len(step.Writes) == 0 && d.request.claim != nil {
			return plan.Activate(p, p.Leader()), nil // A set that was rolled back still has the finalizer it got for the commit.
		}
		return step, nil
	}

	return d.underLease(ctx, p, step)
}

// underLease returns the step once the Lease is held. A request that is only going to wait or be refused takes none.
func (d *decider) underLease(ctx context.Context, p *pair.Pair, step plan.Step) (plan.Step, error) {
	name := mapi.LeaseKey(p.MAPI).Name
	holder, remaining, err := d.leases.Holder(ctx, p.MAPI)
	if err != nil {
		return plan.Step{}, err
	}
	if process, _, _ := strings.Cut(holder, " ("); remaining > 0 && process != d.identity {
		return d.awaitHolder(p, &lease.HeldError{Lease: name, Holder: holder, Remaining: remaining}), nil
	}
	if !d.slots.enter(name, requestKey{p.Kind, p.Name}, p.UnderWay()) {
		return d.awaitSlot(p), nil
	}
	d.request.queued = time.Time{}
	if step.AwaitsTrial(p) {
		return step, nil
	}
	err = d.acquire(ctx, p)
	if held, is := errors.AsType[*lease.HeldError](err); is {
		return d.awaitHolder(p, held), nil
	} else if err != nil {
		return plan.Step{}, err
	}
	d.holder.Report(*d.request.claim, step.Name, step.WaitingFor)
	return step, nil
}

func (d *decider) awaitHolder(p *pair.Pair, held *lease.HeldError) plan.Step {
	if d.again = held.Remaining; p.UnderWay() {
		return plan.Step{}
	}
	return handover.Report(p, &handover.Obstacle{Reason: mapi.ReasonWaiting, Message: held.Error()})
}

// awaitSlot ends when a free slot wakes the pair. An earlier answer is replaced at once, since its cause has gone.
func (d *decider) awaitSlot(p *pair.Pair) plan.Step {
	now := d.requests.clock.Now()
	d.request.queued = cmp.Or(d.request.queued, now)
	waited := now.Sub(d.request.queued)
	if p.Set != nil {
		waited = min(waited, d.slots.stillFor()) // While the line moves, a fleet's members go without that write.
	}
	d.again = max(0, queueGrace-waited)
	if d.again > 0 && !mapi.ConditionIs(p.MAPI, mapi.HandoverCondition, corev1.ConditionFalse) {
		return plan.Step{}
	}
	return handover.Report(p, &handover.Obstacle{Reason: mapi.ReasonWaiting, Message: fmt.Sprintf(
		"it is queued behind other handovers: migrate works on up to %d MachineSets at once (--max-leases)", d.slots.limit)})
}

// prepare gathers what the next step depends on besides the pair.
func (d *decider) prepare(ctx context.Context, p *pair.Pair) (handover.Attempt, error) {
	now := d.requests.clock.Now()
	d.request.observe(p, now)
	attempt := handover.Attempt{Pause: d.request.pause, Standing: now.Sub(d.request.seen)}
	switch answer := mapi.Condition(p.MAPI, mapi.HandoverCondition); {
	case p.State().Authority == mapi.Migrating:
		attempt.Overdue = d.overdue(d.request.announced, now)
	case answer != nil && (p.Unfinished() || p.Unclaimed() && !p.State().HasRequest()):
		attempt.Overdue, attempt.Postponed = d.overdue(answer.LastTransitionTime.Time, now), d.request.retry.left(p, now) > 0
	case !p.State().HasRequest():
	case d.request.retry.left(p, now) > 0:
		attempt.Postponed, d.again = true, d.request.retry.left(p, now)
	case now.Sub(d.request.seen) < targetGrace:
		attempt.Patient, d.again = true, targetGrace-now.Sub(d.request.seen)
	default:
		d.again = recheck
	}
	if !p.State().HasRequest() && attempt.Overdue == 0 {
		return attempt, nil
	}
	var err error
	if !p.UnderWay() {
		attempt.MissingPolicies, err = policies.Missing(ctx, d.driver.Client, d.policyKinds)
	}
	if !p.UnderWay() && p.Leader() == pair.MAPI && !attempt.Postponed {
		attempt.Unfit = d.examine(ctx, p)
	}
	if err == nil && p.Kind == pair.MachineSet && p.Members == nil {
		err = p.ReadIndexedMembers(ctx, d.driver.Client)
	}
	if err == nil && !p.UnderWay() && p.Leader() == pair.MAPI {
		err = p.ReadNodes(ctx, d.driver.Live)
	}
	return attempt, err
}

// overdue returns the deadline if that has passed, and else sees to a look at that time.
func (d *decider) overdue(since, now time.Time) time.Duration {
	if d.again = since.Add(d.deadline + d.request.allowFor(d.driver.Latency())).Sub(now); d.again > 0 {
		return 0
	}
	d.again = recheck
	return d.deadline
}

// examine is for a pair that may go to Cluster API. There its neighbours depend on sync.
func (d *decider) examine(ctx context.Context, p *pair.Pair) (unfit *handover.Obstacle) {
	if leader := mapi.Sync.ObjectName(); d.leases.Lapsed(ctx, client.ObjectKey{Namespace: p.Facts.MAPINamespace, Name: leader}) {
		unfit = handover.Silent(mapi.Sync, "sync is not running: nobody renews the Lease %s", leader)
	} else {
		unfit = d.examiner.verdict(p.Facts)
	}
	if unfit != nil {
		d.again = min(d.again, unfitFor)
		d.request.trial.uphold(p)
	}
	return unfit
}

func (d *decider) acquire(ctx context.Context, p *pair.Pair) error {
	to := p.State().Requested
	if p.Unfinished() {
		to = p.Leader()
	}
	claim := claimFor(p, "to "+string(to))
	// A Machine that has joined or left a set is under another Lease.
	if d.request.claim != nil && d.request.claim.Lease != claim.Lease {
		if err := d.release(ctx, p); err != nil {
			return err
		}
	}
	d.request.claim = &claim
	err := d.holder.Acquire(ctx, claim)
	d.driver.ReportRejection(ctx, p, "Taking the Lease", err)
	return err
}

func (d *decider) release(ctx context.Context, p *pair.Pair) error {
	claim := d.request.claim
	if claim == nil {
		return nil
	}
	d.request.claim = nil
	outcome := "deleted"
	if p.MAPI != nil {
		outcome = cmp.Or(lo.FromPtr(mapi.Condition(p.MAPI, mapi.HandoverCondition)).Message, "nothing to do")
	}
	err := d.holder.Release(ctx, *claim, fmt.Sprintf("%s: %s", claim.ID, outcome))
	d.driver.ReportRejection(ctx, p, "Freeing the Lease", err)
	return err
}

func (d *decider) Done(p *pair.Pair, step plan.Step) {
	now, kind := d.requests.clock.Now(), string(p.Kind)
	switch step.Name {
	case handover.StepAnnounce:
		d.request.startAttempt(now)
	case handover.StepCommit:
		if mapi.HandoverIs(p.MAPI, mapi.ReasonRolledBack) { // Authority has gone back to where it was.
			d.Done(p, plan.Step{Name: handover.StepRollBack})
			return
		}
		handovers.WithLabelValues(kind, string(p.Leader()), outcomeCompleted).Inc()
		handoverDuration.WithLabelValues(kind, string(p.Leader())).Observe(now.Sub(d.request.seen).Seconds())
	case handover.StepRollBack:
		handovers.WithLabelValues(kind, string(mapi.Other(p.Leader())), outcomeRolledBack).Inc()
		d.request.backOff(p, now)
	case handover.StepCheck:
		if mapi.HandoverIs(p.MAPI, mapi.ReasonRefused) && !mapi.HandoverIs(step.Writes[0].Before, mapi.ReasonRefused) {
			handovers.WithLabelValues(kind, string(p.State().Requested), outcomeRefused).Inc()
		}
	}
}
