package mirror

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const stepForwardDeletion, stepRemoveMirror = "ForwardDeletion", "RemoveMirror"

// whileDeleting handles a pair whose sides both exist and of which at least one is being deleted.
func whileDeleting(p *pair.Pair) (plan.Step, error) {
	authority := p.Leader()
	mirror := mapi.Other(authority)
	if copied := p.On(mirror); pair.Present(p.On(authority)) && safety.Marked(copied) && !p.HasBase(mirror, copied) {
		return removeMirror(p, mirror), nil // It was deleted with an earlier authority of this name.
	}
	if step, err := assignRoles(p); err != nil || len(step.Writes) > 0 {
		return step, err
	}
	switch {
	case p.Kind == pair.MachineSet && pair.Deleting(p.On(mirror)):
		return withLostEdits(p, removeMirror(p, mirror)), nil
	case !pair.Deleting(p.On(authority)) && whyNotForward(p, mirror) == "":
		return plan.Step{
			Name: stepForwardDeletion, Side: authority, Confirm: pair.OwningSet | pair.Surroundings,
			Writes: []plan.Write{{Verb: plan.Delete, Before: p.On(authority)}},
		}, nil
	case !pair.Deleting(p.On(authority)):
		step := removeMirror(p, mirror)
		step.Confirm |= pair.OwningSet | pair.Surroundings
		step.Events = []plan.Event{notForwarded(p, whyNotForward(p, mirror))}
		return step, nil
	case pair.Present(p.On(mirror)) && p.Kind == pair.Machine && (mirror == pair.MAPI || p.Set != nil && p.Set.Leader() == mirror):
		// The owners of its hooks must learn that the Machine is going. So must a set that counts this mirror, or it would
		// pick a healthy one as well.
		return plan.Step{Name: "MirrorDeletion", Side: mirror, Writes: []plan.Write{{Verb: plan.Delete, Before: p.On(mirror)}}}, nil
	}
	return plan.Step{}, nil
}

// retiring reports whether the mirror of a Machine is to go, and the Machine to stay. It holds until the mirror is gone,
// so that a removal which was cut short is not taken for a deletion to forward.
func retiring(p *pair.Pair) bool {
	if p.Kind != pair.Machine || !p.IsMirror(pair.MAPI) || p.MAPI.GetAnnotations()[keys.RetireAnnotation] != keys.Retirement(p.MAPI) {
		return false
	}
	return pair.Deleting(p.MAPI) || (p.Set == nil || !pair.Present(p.Set.MAPI)) && !p.State().HasRequest() && p.HasBase(pair.MAPI, p.MAPI) && pair.Present(p.CAPI)
}

// withLostEdits has the removal of a mirror report the edits that go with it. Those to forward have been.
func withLostEdits(p *pair.Pair, removal plan.Step) plan.Step {
	if undo, _ := plan.Carry(p, removal.Side, false); undo.DescribeEdits() != "" && pair.Present(p.On(p.Leader())) {
		removal.Events = append(removal.Events, plan.Warning(plan.ReasonEditUndone,
			fmt.Sprintf("The %s mirror is gone, and with it these edits: %s. Make them on the %s %s", removal.Side, undo.DescribeEdits(), p.Leader(), p.Kind)))
	}
	return removal
}

// unblockDeletion releases a deleting Machine whose set is gone, as Cluster API cannot finish with it otherwise. A set
// there deletes only what it selects, and leaves a member that was relabelled to the garbage collector.
func unblockDeletion(p *pair.Pair) plan.Step {
	if !pair.Deleting(p.CAPI) || p.IsMirror(pair.CAPI) || p.Set == nil || p.Set.CAPI != nil || !ownedBy(p.CAPI, p.Set.Name) {
		return plan.Step{}
	}
	return plan.Step{Name: "Release", Side: pair.CAPI, Confirm: pair.OwningSet, Writes: plan.Edit(plan.Patch, p.CAPI, plan.Release)}
}

// lastCarry keeps the mirror of a deleting authority in step, as far as one patch can. No handover will take the
// mirror's edits along, so they are undone even if a request stands.
func lastCarry(p *pair.Pair) plan.Step {
	mirror := mapi.Other(p.Leader())
	if rejected, is := errors.AsType[*plan.RejectedError](p.Rejection); is {
		if edits := (plan.Step{Writes: []plan.Write{rejected.Write}}).DescribeEdits(); edits != "" {
			return reportFailure(p, &failure{reasonEditIgnored, fmt.Errorf(
				"the %s is being deleted, and edits to its mirror have no effect: %s. Make them on the %s %s", p.Kind, edits, p.Leader(), p.Kind)})
		}
	}
	carry, err := plan.Carry(p, mirror, false)
	if err == nil && len(carry.Writes) == 1 && carry.Writes[0].Before == p.On(mirror) && p.HasBase(mirror, p.On(mirror)) {
		w := carry.Writes[0]
		w.After.SetOwnerReferences(w.Before.GetOwnerReferences()) // They tell who deleted what.
		if !equality.Semantic.DeepEqual(w.Before, w.After) {
			return carry
		}
	}
	return copyStatus(p, nil)
}

// whyNotForward returns "" for a mirror Machine that was deleted on its own account, which is the one deletion that may
// cost an instance. It takes all that the mirror depends on to be intact.
func whyNotForward(p *pair.Pair, side pair.Side) string {
	mirror := p.On(side)
	owner := keys.OwningSet(mirror)
	switch {
	case p.TearingDown || ownedByFormerCluster(p, mirror):
		return "its CRD, a namespace or the Cluster was deleted"
	case membership.SetOf(mirror) != "" && membership.SetOf(mirror) != p.Recorded:
		return "the set " + owner.Name + " owned it, which is not the Machine's"
	case p.Recorded == "":
		return ""
	case p.Set == nil:
		return "its set is gone"
	}
	set, counterpart := p.Set.On(side), p.Set.On(mapi.Other(side))
	if set != nil && (owner == nil || owner.UID == set.GetUID()) {
		return lo.Ternary(pair.Present(set) || !p.Set.IsMirror(side), "", "the mirror of its set was deleted")
	}
	// A set that was in charge takes its members along. It was if it has left a mirror behind.
	return lo.Ternary(owner != nil && set == nil && counterpart != nil && safety.Marked(counterpart), "", "its set is gone")
}

func notForwarded(p *pair.Pair, why string) plan.Event {
	return plan.Warning("DeletionNotForwarded", fmt.Sprintf(
		"The mirror was deleted, but the instance runs on, since %s. To terminate it, delete the %s Machine", why, p.Leader()))
}

func ownedByFormerCluster(p *pair.Pair, obj client.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.Kind == "Cluster" && (p.Facts.Cluster == nil || ref.UID != p.Facts.Cluster.UID)
	})
}

// removeMirror takes a side away, finalizers and all. A set first deals with its members.
func removeMirror(p *pair.Pair, side pair.Side) plan.Step {
	step := plan.Step{Name: stepRemoveMirror, Side: side}
	if p.Kind == pair.MachineSet {
		step.Confirm = pair.OwnedMembers | pair.Surroundings
		for _, member := range p.Members {
			if deletedWithItsSet(p, member, side) {
				step.Writes = append(step.Writes, plan.Write{Verb: plan.Delete, Before: member.On(side)})
			}
		}
		// These too must be released, in the next step: Cluster API cannot finish deleting a Machine whose owner is gone.
		if len(step.Writes) > 0 {
			step.Name = stepForwardDeletion
			return step
		}
		for _, member := range p.Members {
			step.Writes = append(step.Writes, letGo(p, member, side)...)
		}
	}
	for _, part := range p.Parts(side) {
		step.Writes = append(step.Writes, plan.Write{Verb: plan.Remove, Before: part})
	}
	return step
}

// deletedWithItsSet recognises a member whose authority is on that side, while its set's authority on the other side
// was deleted without orphaning its members.
func deletedWithItsSet(set, member *pair.Pair, side pair.Side) bool {
	other := mapi.Other(side)
	return set.On(other) == nil && safety.Marked(set.On(side)) && !set.TearingDown &&
		pair.Present(member.On(side)) && !member.IsMirror(side) && ownedBy(member.On(other), set.Name)
}

// letGo plans what becomes of a member when its set's mirror on that side goes.
//
// A member that has authority on that side is not given to the rebuilt set. Such a write could land after the set's
// next deletion, and the garbage collector would terminate the instance. The set adopts it once it is in charge.
func letGo(set, member *pair.Pair, side pair.Side) []plan.Write {
	machine := member.On(side)
	switch isMirror := member.IsMirror(side); {
	case !ownedBy(machine, set.Name):
		return nil
	case isMirror && side == pair.MAPI && set.CAPI != nil && safety.Marked(machine) && pair.Present(machine) && !member.State().HasRequest():
		// It is retired with its set, once its own pair has forwarded its edits.
		return plan.Edit(plan.Patch, machine, func(obj client.Object) {
			plan.Release(obj)
			keys.SetAnnotation(obj, keys.RetireAnnotation, keys.Retirement(obj))
		})
	case isMirror && side == pair.CAPI && set.TearingDown:
		return []plan.Write{{Verb: plan.Remove, Before: machine}} // Released, it would hold up the Cluster's deletion for ever.
	case isMirror && pair.Deleting(machine):
		return nil // Its owner reference is what tells whyNotForward that the garbage collector did this.
	}
	return plan.Edit(plan.Patch, machine, func(obj client.Object) {
		if plan.Release(obj); side == pair.CAPI && member.IsMirror(side) {
			plan.Shield(member, obj)
		}
	})
}

func ownedBy(machine client.Object, set string) bool {
	return machine != nil && membership.SetOf(machine) == set
}
