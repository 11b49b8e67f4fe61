package handover

import (
	"cmp"
	"fmt"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// proceed takes a Migrating pair towards its commit, or rolls it back.
func proceed(p *pair.Pair, attempt Attempt) plan.Step {
	source := p.State().Source
	switch requested := p.State().Requested; {
	case retreating(p) && requested != source:
		return RollBack(p, whyRetreating(p))
	case !retreating(p) && requested == source:
		return RollBack(p, whyWithdrawn)
	}
	if obstacle := checkSource(p, mapi.Other(source)); obstacle != nil {
		return RollBack(p, obstacle.Message)
	}

	step, obstacle := advance(p, source, attempt)
	failure := p.Failed[step.Name]
	switch {
	case mapi.Rejected(failure):
		return RollBack(p, fmt.Sprintf("the API server rejects the step %s: %v", step.Name, failure))
	case plan.Unanswered(failure):
		obstacle = Unanswered(p.Facts, failure)
	case failure != nil:
		obstacle = waiting("%v", failure)
	case obstacle != nil && obstacle.Who == "":
		return RollBack(p, obstacle.Message)
	}
	obstacle = cmp.Or(obstacle, &Obstacle{})
	if attempt.Overdue > 0 && (step.Name != StepCommit || failure != nil) {
		why := fmt.Sprintf("step %s did not finish within %s", step.Name, attempt.Overdue)
		if obstacle.Message != "" {
			why += ": " + obstacle.Message
		}
		return rollBack(p, why, cmp.Or(obstacle.Who, mapi.Awaited(p.MAPI)))
	}
	step.WaitingFor = obstacle.Message
	// No object shows that a webhook is silent, so that is worth a write.
	if report := editStatus(p, func(obj client.Object) { mapi.Await(obj, obstacle.Who) }); plan.Unanswered(failure) && len(report) > 0 {
		return plan.Step{Name: StepCheck, WaitingFor: obstacle.Message, Writes: report}
	}
	return step
}

// Awaited returns who owes a Migrating pair its next step. A set's members must have been read.
func Awaited(p *pair.Pair) mapi.Actor {
	source := p.State().Source
	for _, part := range p.Parts(source) {
		if _, paused := safety.Pause(part); !paused && source == pair.CAPI {
			return cmp.Or(mapi.Awaited(p.MAPI), mapi.Migrate)
		}
	}
	obstacle := cmp.Or(checkPaused(p, source), checkMembers(p, mapi.Other(source)), &Obstacle{})
	return cmp.Or(obstacle.Who, mapi.Awaited(p.MAPI), mapi.Migrate)
}

// advance returns the next step. Its obstacle is waited out if a controller owes the answer.
func advance(p *pair.Pair, source pair.Side, attempt Attempt) (plan.Step, *Obstacle) {
	if step, obstacle := pause(p, source, attempt.Pause); len(step.Writes) > 0 || obstacle != nil {
		return step, obstacle
	}
	target := mapi.Other(source)
	if obstacle := checkAdoptable(p, target); obstacle != nil && !retreating(p) {
		return plan.Step{}, obstacle.on("") // It came with the acknowledgement, and no other follows.
	}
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

// pause stops the source and waits for its word. It returns no write and no obstacle once that is done.
func pause(p *pair.Pair, source pair.Side, value string) (plan.Step, *Obstacle) {
	step := plan.Step{Name: StepPause, Side: source}
	// Status Migrating is what pauses Machine API.
	if obstacle := checkPaused(p, source); source == pair.MAPI && obstacle != nil {
		return step, obstacle
	}
	for _, part := range p.Parts(source) {
		// An empty value is what OpenShift's controllers left on a handover that they got stuck in.
		if current, _ := safety.Pause(part); source == pair.CAPI && current != "" && !safety.PausedByUs(part) {
			return step, pausedByUser(p)
		}
		if step.Writes = pauseWrites(p, source, part, value); len(step.Writes) > 0 {
			if source == pair.MAPI {
				step.Confirm = p.Kind.Members() // The source has stopped, so one live read serves this write and the commit.
			}
			return step, nil
		}
	}
	return step, checkPaused(p, source)
}

func pauseWrites(p *pair.Pair, source pair.Side, part client.Object, value string) []plan.Write {
	if source == pair.CAPI && safety.Marked(part) && safety.PausedByUs(part) {
		// It could not be activated, so its metadata may not be writable at all.
		return plan.Edit(plan.PatchStatus, part, func(obj client.Object) { safety.RenewPause(obj, value) })
	}
	return plan.Edit(plan.Patch, part, func(obj client.Object) {
		if source == pair.CAPI {
			safety.SetAttemptPause(obj, value)
		}
		if part == p.Infra {
			plan.OwnByMachine(p, obj)
		}
		// From the commit on this set is a mirror, and must not vanish before its members are released.
		if p.Kind == pair.MachineSet {
			controllerutil.AddFinalizer(obj, keys.SyncFinalizer)
		}
	})
}

// checkPaused waits for the word of the source's controllers. That of mapi-machine includes its last look at EC2.
func checkPaused(p *pair.Pair, source pair.Side) *Obstacle {
	for _, part := range p.Parts(source) {
		unvouched := source == pair.MAPI && !retreating(p) && mapi.Condition(part, mapi.AdoptableCondition) == nil
		if who := p.ManagerOf(part); !safety.PauseAcknowledged(part) || unvouched {
			return Silent(who, "%s has not acknowledged the pause", strings.TrimSuffix(title(who), "'s manager"))
		}
	}
	return nil
}

func commit(p *pair.Pair, target pair.Side) plan.Step {
	reason, message := mapi.ReasonCompleted, fmt.Sprintf("Handed over from %s to %s", mapi.Other(target), target)
	step := plan.Step{Name: StepCommit, Side: pair.MAPI, Confirm: p.Kind.Members()}
	if retreating(p) {
		reason, message = mapi.ReasonRolledBack, fmt.Sprintf("%s is in charge again: %s", target, whyRetreating(p))
		step.Events = []plan.Event{plan.Warning(eventRolledBack, message)}
	} else if p.Set == nil { // A fleet's worth of these would bury the Events that matter, so members go without.
		step.Events = []plan.Event{{Type: corev1.EventTypeNormal, Reason: "HandoverCompleted", Message: message}}
	}
	step.Writes = editStatus(p, func(obj client.Object) {
		mapi.SetAuthority(obj, target, target)
		mapi.SetSynchronizedGeneration(obj, p.On(target).GetGeneration())
		mapi.SetHandover(obj, reason, message)
		if !retreating(p) {
			mapi.Await(obj, "")
		}
		mapi.SetCondition(obj, mapiv1.Condition{
			Type: mapi.SynchronizedCondition, Status: corev1.ConditionUnknown, Severity: mapiv1.ConditionSeverityInfo,
			Reason: mapi.ReasonAuthorityChanged, Message: "Waiting for sync to mirror the new authority",
		})
	})
	return step
}

const eventRolledBack = "HandoverRolledBack"

// RollBack returns the step that gives authority back to the source of a Migrating pair.
func RollBack(p *pair.Pair, why string) plan.Step {
	if retreating(p) {
		return rollBack(p, why, mapi.Awaited(p.MAPI))
	}
	return rollBack(p, why, "")
}

func rollBack(p *pair.Pair, why string, culprit mapi.Actor) plan.Step {
	event := plan.Warning(eventRolledBack, fmt.Sprintf("%s stays in charge: %s", p.Leader(), why))
	if why == whyWithdrawn {
		event.Type = corev1.EventTypeNormal
	}
	return plan.Step{Name: StepRollBack, Side: pair.MAPI, Events: []plan.Event{event}, Writes: editStatus(p, func(obj client.Object) {
		mapi.RollBack(obj, why)
		if p.State().Requested != p.Leader() {
			mapi.Await(obj, culprit)
		}
		// A stuck object may have recorded the other side's generation, and this is the last chance to lower it.
		if source := p.On(p.Leader()); source != nil && source.GetGeneration() < p.State().SynchronizedGeneration {
			mapi.SetSynchronizedGeneration(obj, source.GetGeneration())
		}
	})}
}
