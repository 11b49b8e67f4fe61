package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// Watches wake a request that is held up. This covers what has no watch, such as a webhook's verdict.
const recheck = 30 * time.Second

// Waits that are usually short are not reported at first: that would cost each of a fleet's pairs a write.
const targetGrace, queueGrace = 3 * time.Second, 10 * time.Second

// pass is one reconcile's pair.Decider.
type pass struct {
	*reconciler
	request *request
	// again is when the pair needs another look, if no event comes first.
	again          time.Duration
	noControlPlane *bool
}

func (s *pass) Next(ctx context.Context, p *pair.Pair) (pair.Step, error) {
	s.again = 0
	if p.MAPI == nil {
		return pair.Step{}, nil
	}
	attempt, err := s.prepare(ctx, p)
	if err != nil {
		return pair.Step{}, err
	}
	step, err := handover.Next(p, attempt)
	if err != nil {
		return step, err
	}
	if !p.UnderWay() && step.Name != handover.StepAnnounce {
		if len(step.Writes) == 0 && s.request.claim != nil {
			return p.Activate(p.Leader()), nil // A set that was rolled back still has the finalizer it got for the commit.
		}
		return step, nil
	}

	return s.underLease(ctx, p, step)
}

// underLease returns the step once the Lease is held. A request that is only going to wait or be refused takes none.
func (s *pass) underLease(ctx context.Context, p *pair.Pair, step pair.Step) (pair.Step, error) {
	name := mapi.LeaseKey(p.MAPI).Name
	holder, remaining, err := s.leases.Holder(ctx, p.MAPI)
	if err != nil {
		return pair.Step{}, err
	}
	if process, _, _ := strings.Cut(holder, " ("); remaining > 0 && process != s.identity {
		return s.awaitHolder(p, &lease.HeldError{Lease: name, Holder: holder, Remaining: remaining}), nil
	}
	if !s.slots.enter(name, requestKey{p.Kind, p.Name}, p.UnderWay()) {
		return s.awaitSlot(p), nil
	}
	s.request.queued = time.Time{}
	if p.AwaitsTrial(step) {
		return step, nil
	}
	err = s.acquire(ctx, p)
	if held, is := errors.AsType[*lease.HeldError](err); is {
		return s.awaitHolder(p, held), nil
	} else if err != nil {
		return pair.Step{}, err
	}
	s.holder.Report(*s.request.claim, step.Name, step.WaitingFor)
	return step, nil
}

func (s *pass) awaitHolder(p *pair.Pair, held *lease.HeldError) pair.Step {
	if s.again = held.Remaining; p.UnderWay() {
		return pair.Step{}
	}
	return handover.Report(p, &handover.Obstacle{Reason: mapi.ReasonWaiting, Message: held.Error()})
}

// awaitSlot ends when a free slot wakes the pair. An earlier answer is replaced at once, since its cause has gone.
func (s *pass) awaitSlot(p *pair.Pair) pair.Step {
	now := s.requests.clock.Now()
	s.request.queued = cmp.Or(s.request.queued, now)
	s.again = max(0, queueGrace-now.Sub(s.request.queued))
	if s.again > 0 && !mapi.ConditionIs(p.MAPI, mapi.HandoverCondition, corev1.ConditionFalse) {
		return pair.Step{}
	}
	return handover.Report(p, &handover.Obstacle{Reason: mapi.ReasonWaiting, Message: fmt.Sprintf(
		"it is queued behind other handovers: migrate works on %d MachineSets at once (--max-leases)", s.slots.limit)})
}

// prepare gathers what the next step depends on besides the pair.
func (s *pass) prepare(ctx context.Context, p *pair.Pair) (handover.Attempt, error) {
	now := s.requests.clock.Now()
	s.request.observe(p, now)
	attempt := handover.Attempt{Pause: s.request.pause}
	if !p.State().HasRequest() {
		return attempt, nil
	}

	if p.State().Authority == mapi.Migrating {
		if s.again = s.request.announced.Add(s.deadline).Sub(now); s.again <= 0 {
			attempt.Overdue = s.deadline
		}
	} else if s.again = s.request.backoffLeft(p, now); s.again > 0 {
		attempt.Postponed = true
	} else if s.again = targetGrace - now.Sub(s.request.seen); s.again > 0 {
		attempt.Patient = true
	} else {
		s.again = recheck
	}

	if p.Kind == pair.MachineSet && p.Members == nil {
		if err := p.ReadIndexedMembers(ctx, s.driver.Client); err != nil {
			return attempt, err
		}
	}
	if s.noControlPlane == nil {
		var found clusterv1.MachineList
		if err := s.driver.Client.List(ctx, &found, client.MatchingFields{pairwatch.ControlPlaneIndex: "true"}, client.UnsafeDisableDeepCopy); err != nil {
			return attempt, err
		}
		s.noControlPlane = new(len(found.Items) == 0)
	}
	attempt.NoControlPlane = *s.noControlPlane
	return attempt, nil
}

func (s *pass) acquire(ctx context.Context, p *pair.Pair) error {
	to := p.State().Requested
	if p.Unfinished() {
		to = p.Leader()
	}
	claim := claimFor(p, "to "+string(to))
	// A Machine that has joined or left a set is under another Lease.
	if s.request.claim != nil && s.request.claim.Lease != claim.Lease {
		if err := s.release(ctx, p); err != nil {
			return err
		}
	}
	s.request.claim = &claim
	return s.holder.Acquire(ctx, claim)
}

func (s *pass) release(ctx context.Context, p *pair.Pair) error {
	claim := s.request.claim
	if claim == nil {
		return nil
	}
	s.request.claim = nil
	outcome := "deleted"
	if p.MAPI != nil {
		outcome = "nothing to do"
		if c := mapi.Condition(p.MAPI, mapi.HandoverCondition); c != nil {
			outcome = c.Message
		}
	}
	return s.holder.Release(ctx, *claim, fmt.Sprintf("%s: %s", claim.ID, outcome))
}

func (s *pass) Done(p *pair.Pair, step pair.Step) {
	now, kind := s.requests.clock.Now(), string(p.Kind)
	switch step.Name {
	case handover.StepAnnounce:
		s.request.startAttempt(now)
	case handover.StepCommit:
		handovers.WithLabelValues(kind, string(p.Leader()), outcomeCompleted).Inc()
		handoverDuration.WithLabelValues(kind, string(p.Leader())).Observe(now.Sub(s.request.seen).Seconds())
	case handover.StepRollBack:
		handovers.WithLabelValues(kind, string(mapi.Other(p.Leader())), outcomeRolledBack).Inc()
		s.request.backOff(p, now)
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
