package handover

import (
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// Settle returns the next step for an unfinished pair: Seal and Activate after a commit, Activate after a rollback.
func Settle(p *pair.Pair, attempt Attempt) (plan.Step, error) {
	step, err := settle(p)
	return unlessHopeless(p, step, attempt), err
}

func settle(p *pair.Pair) (plan.Step, error) {
	authority := p.Leader()
	mirror := mapi.Other(authority)
	if step := Reclaim(p); len(step.Writes) > 0 {
		return step, nil
	}
	if p.On(authority) == nil || !p.HasBase(authority, p.On(authority)) || activating(p) {
		return plan.Activate(p, authority), nil
	}

	if authority == pair.CAPI && pair.Deleting(p.CAPI) {
		// It was deleted as a mirror, and unpausing it would terminate instances. It has never acted, so authority can
		// go back. The CRD allows that only by way of Migrating, from which the deletion rolls back.
		return announce(p, pair.MAPI), nil
	}

	carry, err := plan.Carry(p, authority, true)
	carried := err == nil
	if carry.Shrinks() {
		carry.Confirm |= pair.SelectedMembers
		// Nobody is in charge just now, so this does not wait. It is left on the mirror, from where sync forwards it.
		carried = carried && p.MarkInTransit() == nil
	}
	if len(carry.Writes) > 0 && carried && !pair.Deleting(p.On(authority)) {
		return carry, nil
	}
	seal, err := plan.Seal(p, mirror, carried)
	if err == nil && len(seal.Writes) == 0 && carried && len(carry.Writes) == 0 {
		seal, err = plan.Reseal(p, mirror)
	}
	if err != nil || len(seal.Writes) > 0 {
		return seal, err
	}
	return plan.Activate(p, authority), nil
}

// activating reports whether the first of a Machine's two Activate writes has been made.
func activating(p *pair.Pair) bool {
	return p.Kind == pair.Machine && p.Leader() == pair.CAPI && p.Infra != nil && !safety.Marked(p.Infra) && safety.Marked(p.MAPI)
}

// Reclaim gives authority back to a Machine API object that was backed up while its request stood. Restored without its
// status, it looks as if it had been committed, though nothing was checked or carried. The CRD allows that only by way
// of Migrating, from which it rolls back.
func Reclaim(p *pair.Pair) plan.Step {
	if p.MAPI == nil || p.State().Authority != pair.CAPI || role.Of(p.MAPI).Mirrored() {
		return plan.Step{}
	}
	_, recorded := membership.Recorded(p.MAPI)
	alone := p.CAPI == nil && recorded && role.Held(p.MAPI) && !pair.HasSyncFinalizer(p.MAPI)
	if alone || p.CAPI != nil && role.Of(p.CAPI).Mirrored() && !p.HasBase(pair.CAPI, p.CAPI) {
		return announce(p, pair.MAPI)
	}
	return plan.Step{}
}
