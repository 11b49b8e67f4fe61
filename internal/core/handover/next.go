// Package handover decides how authority moves from one API to the other, for both kinds and both directions.
//
// Everything here is a pure function of an observed pair. All state is in the objects, so any process can resume at
// any step, and two can race: each write's precondition keeps the outcome safe.
package handover

import (
	"fmt"
	"strings"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/machine-handover/machine-handover/internal/api/keys"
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
	// Overdue, if not zero, is the deadline that has passed.
	Overdue time.Duration
	// Postponed is set while a request that was rolled back sits out its backoff.
	Postponed bool
	// Patient is set for a request's first moments, in which the target's word is awaited without a report.
	Patient bool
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
		return Settle(p)
	case state.HasRequest():
		return begin(p, attempt), nil
	}
	// A request that never got under way must not be left reported as pending.
	if c := mapi.Condition(p.MAPI, mapi.HandoverCondition); c != nil && (c.Reason == mapi.ReasonWaiting || c.Reason == mapi.ReasonRefused) {
		return plan.Step{Name: StepCheck, Writes: editStatus(p, func(obj client.Object) {
			mapi.SetHandover(obj, mapi.ReasonRolledBack, fmt.Sprintf("%s stays in charge: %s", p.Leader(), whyWithdrawn))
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
	if obstacle := checkTarget(p, target); obstacle != nil && attempt.Patient {
		return plan.Step{Name: StepCheck, WaitingFor: obstacle.Message}
	} else if obstacle != nil {
		return Report(p, obstacle)
	}
	carry, err := plan.Carry(p, target, true)
	if err != nil {
		return Report(p, waiting("%v", err))
	}
	step := announce(p, mapi.Other(target))
	step.Trial = append(carry.Writes, knocks(p, target)...)
	return step
}

// Report returns the step that says on the object why its request is not carried out.
func Report(p *pair.Pair, obstacle *Obstacle) plan.Step {
	step := plan.Step{Name: StepCheck, WaitingFor: obstacle.Message, Writes: editStatus(p, func(obj client.Object) {
		mapi.SetHandover(obj, obstacle.Reason, obstacle.Message)
	})}
	if obstacle.Reason == mapi.ReasonRefused {
		// A refusal ends the hold on scaling and stops the plugin, so it must not rest on a stale cache.
		step.Side, step.Confirm = pair.MAPI, p.Kind.Members()
		step.Events = []plan.Event{plan.Warning("HandoverRefused", obstacle.Message)}
	}
	if p.State().Requested == pair.CAPI && keys.Autoscaled(p.MAPI.GetAnnotations()) && !obstacle.Mirroring {
		step.Events = append(step.Events, plan.Warning("AutoscalingSuspended",
			"From OpenShift 5.0 on, the autoscaler leaves this set alone while its request for ClusterAPI stands. "+
				"Remove the cause that the condition Handover names, or withdraw the request with oc handover cancel "+p.Name))
	}
	return step
}

func announce(p *pair.Pair, source pair.Side) plan.Step {
	return plan.Step{Name: StepAnnounce, Side: pair.MAPI, Writes: editStatus(p, func(obj client.Object) {
		mapi.SetAuthority(obj, mapi.Migrating, source)
		mapi.SetHandover(obj, mapi.ReasonInProgress, fmt.Sprintf("Handing over from %s to %s", source, mapi.Other(source)))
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

// proceed takes a Migrating pair towards its commit, or rolls it back.
func proceed(p *pair.Pair, attempt Attempt) plan.Step {
	source := p.State().Source
	target := mapi.Other(source)
	if p.State().Requested == source {
		return RollBack(p, whyWithdrawn)
	}
	if obstacle := checkSource(p, target); obstacle != nil {
		return RollBack(p, obstacle.Message)
	}
	step, obstacle := advance(p, source, attempt)
	switch {
	case obstacle != nil && !obstacle.Mirroring:
		return RollBack(p, obstacle.Message)
	case obstacle != nil:
		step.WaitingFor = obstacle.Message
	}
	if attempt.Overdue > 0 && step.Name != StepCommit {
		why := fmt.Sprintf("step %s did not finish within %s", step.Name, attempt.Overdue)
		if step.WaitingFor != "" {
			why += ": " + step.WaitingFor
		}
		return RollBack(p, why)
	}
	return step
}

func advance(p *pair.Pair, source pair.Side, attempt Attempt) (plan.Step, *Obstacle) {
	if step, obstacle := pause(p, source, attempt.Pause); step.Name != "" || obstacle != nil {
		return step, obstacle
	}
	target := mapi.Other(source)
	if step, err := plan.Carry(p, target, true); err != nil {
		return step, refused("%v", err)
	} else if len(step.Writes) > 0 {
		return step, nil
	}
	if obstacle := checkMembers(p, target); obstacle != nil {
		return plan.Step{Name: StepCarry}, obstacle
	}
	if member := p.MarkInTransit(); member != nil {
		return plan.Step{Name: StepCarry}, mirroring("the delete mark of member %s has yet to be mirrored", member.Name)
	}
	if step := plan.ShelterMembers(p); target == pair.CAPI && len(step.Writes) > 0 {
		return step, nil
	}
	return commit(p, target), nil
}

// pause stops the source and waits for its word. It returns no step once that is done.
func pause(p *pair.Pair, source pair.Side, value string) (plan.Step, *Obstacle) {
	step := plan.Step{Name: StepPause, Side: source}
	// Status Migrating is what pauses Machine API.
	if source == pair.MAPI && !safety.PauseAcknowledged(p.MAPI) {
		step.WaitingFor = "mapi-machine has not acknowledged the pause"
		return step, nil
	}
	for _, part := range p.Parts(source) {
		// An empty value is what OpenShift's controllers left on a handover that they got stuck in.
		if current, _ := safety.Pause(part); source == pair.CAPI && current != "" && !safety.PausedByUs(part) {
			return step, pausedByUser(p)
		}
		step.Writes = plan.Edit(plan.Patch, part, func(obj client.Object) {
			if source == pair.CAPI {
				safety.SetAttemptPause(obj, value)
			}
			// From the commit on this set is a mirror, and must not vanish before its members are released.
			if p.Kind == pair.MachineSet {
				controllerutil.AddFinalizer(obj, keys.SyncFinalizer)
			}
		})
		if len(step.Writes) > 0 {
			if source == pair.MAPI {
				step.Confirm = p.Kind.Members() // The source has stopped, so one live read serves this write and the commit.
			}
			return step, nil
		}
	}
	for _, part := range p.Parts(source) {
		if !safety.PauseAcknowledged(part) {
			step.WaitingFor = "Cluster API has not acknowledged the pause"
			if part == p.Infra {
				step.WaitingFor = p.Facts.Provider().Name + " has not acknowledged the pause"
			}
			return step, nil
		}
	}
	return plan.Step{}, nil
}

func commit(p *pair.Pair, target pair.Side) plan.Step {
	message := fmt.Sprintf("Handed over from %s to %s", mapi.Other(target), target)
	step := plan.Step{Name: StepCommit, Side: pair.MAPI, Confirm: p.Kind.Members(), Writes: editStatus(p, func(obj client.Object) {
		mapi.SetAuthority(obj, target, target)
		mapi.SetSynchronizedGeneration(obj, p.On(target).GetGeneration())
		mapi.SetHandover(obj, mapi.ReasonCompleted, message)
		mapi.SetCondition(obj, mapiv1.Condition{
			Type: mapi.SynchronizedCondition, Status: corev1.ConditionUnknown, Severity: mapiv1.ConditionSeverityInfo,
			Reason: mapi.ReasonAuthorityChanged, Message: "Waiting for sync to mirror the new authority",
		})
	})}
	// A fleet's worth of these would bury the Events that matter, so members go without.
	if p.Set == nil {
		step.Events = []plan.Event{{Type: corev1.EventTypeNormal, Reason: "HandoverCompleted", Message: message}}
	}
	return step
}

// RollBack returns the step that gives authority back to the source of a Migrating pair.
func RollBack(p *pair.Pair, why string) plan.Step {
	event := plan.Warning("HandoverRolledBack", fmt.Sprintf("%s stays in charge: %s", p.Leader(), why))
	if why == whyWithdrawn {
		event.Type = corev1.EventTypeNormal
	}
	return plan.Step{Name: StepRollBack, Side: pair.MAPI, Events: []plan.Event{event}, Writes: editStatus(p, func(obj client.Object) {
		mapi.RollBack(obj, why)
		// A stuck object may have recorded the other side's generation, and this is the last chance to lower it.
		if source := p.On(p.Leader()); source != nil && source.GetGeneration() < p.State().SynchronizedGeneration {
			mapi.SetSynchronizedGeneration(obj, source.GetGeneration())
		}
	})}
}

func editStatus(p *pair.Pair, change func(client.Object)) []plan.Write {
	return plan.Edit(plan.PatchStatus, p.MAPI, change)
}
