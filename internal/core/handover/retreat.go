package handover

import (
	"cmp"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// A target that has authority and cannot take charge gives it back. That is a handover like any other, with the same
// pauses, but for this: no request stands behind it, and it ends as RolledBack.

func retreating(p *pair.Pair) bool { return mapi.HandoverIs(p.MAPI, mapi.ReasonRollingBack) }

func whyRetreating(p *pair.Pair) string {
	return mapi.HandoverMessage(mapi.Condition(p.MAPI, mapi.HandoverCondition))
}

func retreat(p *pair.Pair, source pair.Side, cause *Obstacle) plan.Step {
	return plan.Step{Name: StepAnnounce, Side: pair.MAPI, Writes: editStatus(p, func(obj client.Object) {
		mapi.SetAuthority(obj, mapi.Migrating, source)
		mapi.SetHandover(obj, mapi.ReasonRollingBack, cause.Message)
		mapi.Await(obj, cause.Who)
		mapi.RemoveConditions(obj, mapi.ReadyToLeadCondition) // Another attempt needs another answer.
	})}
}

// unlessHopeless returns what to do in place of a step after the commit, if that has failed and will not pass.
func unlessHopeless(p *pair.Pair, step plan.Step, attempt Attempt) plan.Step {
	failure, overdue := p.Failed[step.Name], attempt.Overdue
	if failure == nil || len(step.Writes) == 0 {
		return step
	}
	cause := refused("the API server rejects the step %s: %v", step.Name, failure)
	if !mapi.Rejected(failure) {
		cause = waiting("%v", failure)
		if plan.Unanswered(failure) {
			cause = Unanswered(p.Facts, failure)
		}
		cause.Message = fmt.Sprintf("step %s did not finish within %s: %s", step.Name, overdue, cause.Message)
	}
	switch hasLed := !mapi.HandoverIs(p.MAPI, mapi.ReasonCompleted); {
	case p.Leader() == pair.MAPI && (mapi.Rejected(failure) || overdue > 0):
		return plan.Activate(p, pair.MAPI) // The source is paused, and sync marks it when it can.
	case p.Leader() == pair.MAPI, hasLed && attempt.Postponed:
		return step
	case p.State().Requested == pair.MAPI:
		return announce(p, pair.CAPI) // It is to leave anyway.
	case !mapi.Rejected(failure) && (overdue == 0 || hasLed):
		return step
	case step.Name != plan.StepActivate && !hasLed && !safety.Marked(p.MAPI):
		return retreat(p, pair.MAPI, cause) // Unsealed, the source shows that nobody has set out to unpause the target.
	}
	return retreat(p, pair.CAPI, cause)
}

// leaveUnclaimed takes authority back from a mapi-machine that has not acted by the deadline, if Cluster API is fit.
func leaveUnclaimed(p *pair.Pair, attempt Attempt) plan.Step {
	trial, err := foresee(p, pair.CAPI)
	if err != nil || cmp.Or(Check(p, pair.CAPI), checkTarget(p, pair.CAPI), attempt.Unfit) != nil {
		return plan.Step{}
	}
	step := retreat(p, pair.MAPI, Silent(mapi.MAPIMachine, "mapi-machine has not taken charge within %s: check that it is running, and the Events", attempt.Overdue))
	step.Trial = trial
	return step
}
