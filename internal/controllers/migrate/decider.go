package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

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
	// yielding is set while a set keeps its Lease and its slot for after its members.
	yielding bool
}

func (d *decider) Next(ctx context.Context, p *pair.Pair) (plan.Step, error) {
	d.again, d.yielding = 0, false
	if p.MAPI == nil {
		return plan.Step{}, nil
	}
	attempt, err := d.prepare(ctx, p)
	if err != nil {
		return plan.Step{}, err
	}
	if d.request.claim != nil && d.yieldsToMembers(p) {
		return plan.Step{}, nil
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
	if !d.yieldsToMembers(p) && step.AwaitsTrial(p) {
		return step, nil
	}
	err = d.acquire(ctx, p)
	if held, is := errors.AsType[*lease.HeldError](err); is {
		return d.awaitHolder(p, held), nil
	} else if err != nil {
		return plan.Step{}, err
	}
	if d.yielding {
		return plan.Step{}, nil
	}
	d.holder.Report(*d.request.claim, step.Name, step.WaitingFor)
	return step, nil
}

func (d *decider) yieldsToMembers(p *pair.Pair) bool {
	wait := d.request.awaitMembers(p, d.requests.clock.Now())
	if d.yielding = wait > 0; d.yielding {
		d.again = wait
	}
	return d.yielding
}

func (d *decider) awaitHolder(p *pair.Pair, held *lease.HeldError) plan.Step {
	if d.again, d.yielding = held.Remaining, false; p.UnderWay() {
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
	attempt := handover.Attempt{Pause: d.request.pause}
	if !p.State().HasRequest() {
		return attempt, nil
	}

	if p.State().Authority == mapi.Migrating {
		if d.again = d.request.announced.Add(d.deadline + d.request.allowFor(d.driver.Latency())).Sub(now); d.again <= 0 {
			attempt.Overdue = d.deadline
		}
	} else if d.again = d.request.backoffLeft(p, now); d.again > 0 {
		attempt.Postponed = true
	} else if d.again = targetGrace - now.Sub(d.request.seen); d.again > 0 {
		attempt.Patient = true
	} else {
		d.again = recheck
	}

	var err error
	if !p.UnderWay() {
		attempt.MissingPolicies, err = policies.Missing(ctx, d.driver.Client, d.policyKinds)
	}
	if err == nil && p.Kind == pair.MachineSet && p.Members == nil {
		err = p.ReadIndexedMembers(ctx, d.driver.Client)
	}
	return attempt, err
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
	return d.holder.Acquire(ctx, claim)
}

func (d *decider) release(ctx context.Context, p *pair.Pair) error {
	claim := d.request.claim
	if claim == nil {
		return nil
	}
	d.request.claim = nil
	outcome := "deleted"
	if p.MAPI != nil {
		outcome = "nothing to do"
		if c := mapi.Condition(p.MAPI, mapi.HandoverCondition); c != nil {
			outcome = c.Message
		}
	}
	return d.holder.Release(ctx, *claim, fmt.Sprintf("%s: %s", claim.ID, outcome))
}

func (d *decider) Done(p *pair.Pair, step plan.Step) {
	now, kind := d.requests.clock.Now(), string(p.Kind)
	if claim := d.request.claim; claim != nil {
		d.slots.progress(claim.Lease)
	}
	switch step.Name {
	case handover.StepAnnounce:
		d.request.startAttempt(now)
	case handover.StepCommit:
		handovers.WithLabelValues(kind, string(p.Leader()), outcomeCompleted).Inc()
		handoverDuration.WithLabelValues(kind, string(p.Leader())).Observe(now.Sub(d.request.seen).Seconds())
	case handover.StepRollBack:
		handovers.WithLabelValues(kind, string(mapi.Other(p.Leader())), outcomeRolledBack).Inc()
		d.request.backOff(p, now)
	case handover.StepCheck:
		if refusal(p.MAPI) && !refusal(step.Writes[0].Before) {
			handovers.WithLabelValues(kind, string(p.State().Requested), outcomeRefused).Inc()
		}
	}
}

func refusal(obj client.Object) bool {
	c := mapi.Condition(obj, mapi.HandoverCondition)
	return c != nil && c.Reason == mapi.ReasonRefused
}
