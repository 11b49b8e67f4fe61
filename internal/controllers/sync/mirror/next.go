// Package mirror is the sync controller: it keeps each mirror in step with its authority, creates and removes mirrors,
// and finishes or rolls back the handovers that migrate has left behind.
package mirror

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// leaseState is what sync has seen of the pair's Lease.
type leaseState struct {
	held bool
	// abandoned is set once a Migrating pair has had no live holder for a lease duration.
	abandoned bool
}

// next is a pure function from an observed pair to sync's next step.
func next(p *pair.Pair, lease leaseState, clock patience) (plan.Step, error) {
	if step := unblockDeletion(p); len(step.Writes) > 0 {
		return step, nil
	}
	if step := plan.StopCounting(p); len(step.Writes) > 0 {
		return step, nil
	}
	if step := tendAuthority(p); len(step.Writes) > 0 {
		return step, nil
	}
	if p.MAPI != nil && p.State().Authority == "" {
		return plan.Step{Name: "InitAuthority", Writes: plan.Edit(plan.PatchStatus, p.MAPI, mapi.InitAuthority)}, nil
	}
	if step := restorePause(p); len(step.Writes) > 0 {
		return step, nil
	}
	if step, err := afterRestore(p, clock); err != nil || step.Name != "" {
		return step, err
	}
	if p.MAPI == nil {
		return withoutMAPI(p), nil
	}

	switch state := p.State(); {
	case lease.held && leftToHolder(p):
		return plan.Step{WaitingFor: "the Lease"}, nil
	case state.Authority == mapi.Migrating && state.Source != "" && lease.abandoned:
		return handover.RollBack(p, mapi.WhyAbandoned), nil
	case state.Authority == mapi.Migrating:
		return plan.Step{WaitingFor: "the handover"}, nil
	case p.Unfinished():
		return handover.Settle(p, handover.Attempt{Postponed: true})
	}
	return atRest(p, clock)
}

// leftToHolder reports whether sync keeps off the pair while its Lease is held. A member whose request is held up is
// mirrored as usual: its set's handover may hold the Lease, and wait for just that.
func leftToHolder(p *pair.Pair) bool {
	return p.Kind == pair.MachineSet || p.Unfinished() || p.State().HasRequest() && !heldUp(p)
}

// restorePause does not wait for the Lease: until it is done, both APIs may act.
func restorePause(p *pair.Pair) plan.Step {
	step := plan.Step{Name: "RestorePause", Side: pair.CAPI}
	if p.Leader() != pair.MAPI || p.Clash() != nil {
		return step
	}
	for _, part := range p.Parts(pair.CAPI) {
		if _, paused := safety.Pause(part); !paused {
			step.Writes = append(step.Writes, plan.Edit(plan.Patch, part, func(obj client.Object) { safety.SetPause(obj, role.MirrorPause) })...)
		}
	}
	return step
}

// atRest looks after a pair that no handover is touching.
func atRest(p *pair.Pair, clock patience) (plan.Step, error) {
	authority := p.Leader()
	mirror := mapi.Other(authority)
	switch {
	case p.On(authority) == nil || halfSeeded(p):
		return withoutAuthority(p), nil
	case p.Clash() != nil:
		return reportFailure(p, &failure{reasonNameClash, p.Clash()}), nil
	case p.Unmirrored():
		return withoutMirror(p), nil
	case retiring(p) && pair.Deleting(p.MAPI):
		return removeMirror(p, pair.MAPI), nil
	case p.On(mirror) == nil:
		if step, stop := beforeMirroring(p); stop {
			return step, nil
		}
	default:
		if step, err := forward(p); err != nil || step.Name != "" {
			return step, err
		}
	}
	if pair.Deleting(p.On(mirror)) || pair.Deleting(p.On(authority)) {
		if step, err := whileDeleting(p); err != nil || len(step.Writes) > 0 {
			return step, err
		}
		return lastCarry(p), nil
	}

	if retiring(p) {
		return withLostEdits(p, removeMirror(p, pair.MAPI)), nil
	}

	// From the request on, the mirror is a target, and its edits stand.
	carry, carryErr := plan.Carry(p, mirror, p.State().HasRequest())
	if carryErr == nil && len(carry.Writes) > 0 {
		return carry, nil
	}
	// A mirror that cannot be brought in step must still be known for one.
	if step, err := assignRoles(p); err != nil || len(step.Writes) > 0 {
		return step, err
	}
	if carryErr != nil {
		return reportFailure(p, classify(p, mirror, carryErr)), nil
	}
	if p.Held(authority) {
		return reportHeld(p, membership.WhyHeld(int(pair.Replicas(p.On(authority))), clock.wait)), nil
	}
	return reportInStep(p), nil
}

// assignRoles marks the mirror, and then takes off the authority what a copy or OpenShift's controllers left on it.
func assignRoles(p *pair.Pair) (plan.Step, error) {
	if step, err := plan.Seal(p, mapi.Other(p.Leader()), true); err != nil || len(step.Writes) > 0 {
		return step, err
	}
	return plan.Activate(p, p.Leader()), nil
}
