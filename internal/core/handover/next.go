// Package handover decides how authority moves from one API to the other, for both kinds and both directions.
//
// Everything here is a pure function of an observed pair. All state is in the objects, so any process can resume at
// any step, and two can race: each write's precondition keeps the outcome safe.
package handover

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// Names of steps. Carry, Seal and Activate are planned by package plan.
const (
	StepCheck    = "Check"
	StepAnnounce = "Announce"
	StepPause    = "Pause"
	StepCarry    = "Carry"
	StepCommit   = "Commit"
	StepRollBack = "RollBack"
)

const whyWithdrawn = "the request was withdrawn"

// Attempt is what the driving process adds to what the objects say.
type Attempt struct {
	// Pause is this attempt's own value for the paused annotation.
	Pause string
	// Overdue, if not zero, is the deadline that has passed. It runs from the Announce, and anew from the commit.
	Overdue time.Duration
	// Postponed is set while a request that was rolled back sits out its backoff.
	Postponed bool
	// Patient is set for a request's first moments, in which the target's word is awaited without a report.
	Patient bool
	// Standing is how long the request has been seen to stand.
	Standing time.Duration
	// Unfit is what the driving process has found against Cluster API as a target, or has yet to find out.
	Unfit *Obstacle
	// MissingPolicies are those of our admission policies that the cluster lacks.
	MissingPolicies []string
}

// Next returns the next step for a pair whose Machine API object exists. A set's members must have been read.
func Next(p *pair.Pair, attempt Attempt) (plan.Step, error) {
	switch state := p.State(); {
	case state.Authority == mapi.Migrating && state.Source == "":
		return announce(p, sourceOfStuck(p)), nil
	case state.Authority == mapi.Migrating:
		return proceed(p, attempt), nil
	case p.Unfinished():
		return Settle(p, attempt)
	case state.HasRequest():
		step := begin(p, attempt)
		if step.Name == StepCheck && len(step.Writes) == 0 && attempt.Standing >= LongestSuspension && suspendsAutoscaling(p) &&
			mapi.ConditionIs(p.MAPI, mapi.HandoverCondition, corev1.ConditionFalse) {
			return resumeAutoscaling(p), nil
		}
		return step, nil
	case p.Unclaimed() && attempt.Overdue > 0:
		return leaveUnclaimed(p, attempt), nil
	}
	// A request that never got under way must not be left reported as pending.
	if mapi.HandoverIs(p.MAPI, mapi.ReasonWaiting) || mapi.HandoverIs(p.MAPI, mapi.ReasonRefused) || mapi.Awaited(p.MAPI) != "" {
		return plan.Step{Name: StepCheck, Writes: editStatus(p, func(obj client.Object) {
			mapi.SetHandover(obj, mapi.ReasonRolledBack, fmt.Sprintf("%s stays in charge: %s", p.Leader(), whyWithdrawn))
			mapi.Await(obj, "")
		})}, nil
	}
	return plan.Step{}, nil
}

func begin(p *pair.Pair, attempt Attempt) plan.Step {
	target := p.State().Requested
	if obstacle := Check(p, target); obstacle != nil {
		return Report(p, obstacle)
	}
	if len(attempt.MissingPolicies) > 0 {
		return Report(p, waiting("the admission policies that guard the instances are not all installed, such as %s: run oc handover install --image REF",
			strings.Join(lo.Slice(attempt.MissingPolicies, 0, 3), ", ")))
	}
	if attempt.Postponed {
		return plan.Step{Name: StepCheck}
	}
	if obstacle := cmp.Or(checkTarget(p, target), attempt.Unfit); obstacle != nil && obstacle.Reason == mapi.ReasonWaiting && attempt.Patient {
		return plan.Step{Name: StepCheck, WaitingFor: obstacle.Message}
	} else if obstacle != nil {
		return Report(p, obstacle)
	}
	carry, err := plan.Carry(p, target, true)
	later, laterErr := foresee(p, target)
	if err = cmp.Or(err, laterErr); err != nil {
		return Report(p, waiting("%v", err))
	}
	step := announce(p, mapi.Other(target))
	step.Trial = append(carry.Writes, later...)
	return step
}

// Report returns the step that says on the object why its request is not carried out.
func Report(p *pair.Pair, obstacle *Obstacle) plan.Step {
	step := plan.Step{Name: StepCheck, WaitingFor: obstacle.Message, Writes: editStatus(p, func(obj client.Object) {
		mapi.SetHandover(obj, obstacle.Reason, obstacle.Message)
		mapi.Await(obj, obstacle.Who)
	})}
	if obstacle.Reason == mapi.ReasonRefused {
		// A refusal ends the hold on scaling and stops the plugin, so it must not rest on a stale cache.
		step.Side, step.Confirm = pair.MAPI, p.Kind.Members()
		step.Events = []plan.Event{plan.Warning("HandoverRefused", obstacle.Message)}
	}
	if suspendsAutoscaling(p) && !obstacle.Mirroring {
		step.Events = append(step.Events, plan.Warning("AutoscalingSuspended", fmt.Sprintf(
			"The autoscaler leaves this set alone while its request for ClusterAPI stands, so that is withdrawn after %s. "+
				"Remove the cause that the condition Handover names, or withdraw it now with oc handover cancel %s", LongestSuspension, p.Name)))
	}
	return step
}

func announce(p *pair.Pair, source pair.Side) plan.Step {
	return plan.Step{Name: StepAnnounce, Side: pair.MAPI, Writes: editStatus(p, func(obj client.Object) {
		mapi.SetAuthority(obj, mapi.Migrating, source)
		mapi.SetHandover(obj, mapi.ReasonInProgress, fmt.Sprintf("Handing over from %s to %s", source, mapi.Other(source)))
		mapi.Await(obj, "")
		mapi.RemoveConditions(obj, mapi.AdoptableCondition) // Each attempt needs its own.
	})}
}

// sourceOfStuck picks the source of a handover that OpenShift's controllers left in Migrating without naming one.
// Whichever it picks, the handover ends where the spec asks. It never picks a side while the other may still be
// acting, since a rollback would then wake both.
func sourceOfStuck(p *pair.Pair) pair.Side {
	if safety.Marked(p.MAPI) {
		return pair.CAPI
	}
	if p.CAPI == nil || safety.Marked(p.CAPI) {
		return pair.MAPI
	}
	if _, paused := safety.Pause(p.CAPI); !paused {
		return pair.CAPI
	}
	if !safety.PauseAcknowledged(p.MAPI) {
		return pair.MAPI
	}
	return mapi.Other(p.State().Requested)
}

func editStatus(p *pair.Pair, change func(client.Object)) []plan.Write {
	return plan.Edit(plan.PatchStatus, p.MAPI, change)
}
