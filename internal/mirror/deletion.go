package mirror

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/mapi"
	"github.com/machine-handover/machine-handover/internal/pair"
)

// whileDeleting handles a pair whose sides both exist and of which at least one is being deleted.
func whileDeleting(p *pair.Pair) (pair.Step, error) {
	if step, err := assignRoles(p); err != nil || len(step.Writes) > 0 {
		return step, err
	}
	authority := p.Leader()
	mirror := mapi.Other(authority)
	switch {
	case p.Kind == pair.MachineSet && pair.Deleting(p.On(mirror)):
		return removeMirror(p, mirror), nil
	case !pair.Deleting(p.On(authority)) && forwards(p, mirror):
		return pair.Step{
			Name: "ForwardDeletion", Side: authority, Confirm: pair.OwningSet | pair.Surroundings,
			Writes: []pair.Write{{Verb: pair.Delete, Before: p.On(authority)}},
		}, nil
	case !pair.Deleting(p.On(authority)):
		step := removeMirror(p, mirror)
		step.Confirm |= pair.OwningSet | pair.Surroundings
		return step, nil
	case pair.Present(p.On(mirror)) && p.Set != nil && p.Set.Leader() == mirror:
		// The set that counts this mirror must learn that the Machine is going, or it would pick a healthy one as well.
		return pair.Step{Name: "MirrorDeletion", Side: mirror, Writes: []pair.Write{{Verb: pair.Delete, Before: p.On(mirror)}}}, nil
	}
	return pair.Step{}, nil
}

// forwards reports whether a mirror Machine's deletion was meant for the Machine, rather than being the garbage
// collector's sweep after something that holds only copies.
func forwards(p *pair.Pair, mirror pair.Side) bool {
	machine := p.On(mirror)
	if p.IsControlPlane() || p.TearingDown || ownedByFormerCluster(p, machine) {
		return false
	}
	ref := mapi.OwningSet(machine)
	if ref == nil {
		return true
	}
	if set := p.Set.On(mirror); set != nil && set.GetUID() == ref.UID {
		return !pair.Deleting(set) || !p.Set.IsMirror(mirror)
	}
	// Its set is gone. That was an authority only if it has left a mirror behind.
	counterpart := p.Set.On(mapi.Other(mirror))
	return counterpart != nil && pair.Marked(counterpart)
}

func ownedByFormerCluster(p *pair.Pair, obj client.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.Kind == "Cluster" && (p.Facts.Cluster == nil || ref.UID != p.Facts.Cluster.UID)
	})
}

// removeMirror takes a side away, finalizers and all. A set first lets go of its members.
func removeMirror(p *pair.Pair, side pair.Side) pair.Step {
	step := pair.Step{Name: "RemoveMirror", Side: side}
	if p.Kind == pair.MachineSet {
		step.Confirm = pair.OwnedMembers | pair.Surroundings
		for _, member := range p.Members {
			step.Writes = append(step.Writes, letGo(p, member, side)...)
		}
	}
	for _, part := range p.Parts(side) {
		step.Writes = append(step.Writes, pair.Write{Verb: pair.Remove, Before: part})
	}
	return step
}

// letGo plans what becomes of a member when its set's mirror on that side goes.
func letGo(set, member *pair.Pair, side pair.Side) []pair.Write {
	machine, counterpart := member.On(side), member.On(mapi.Other(side))
	if machine == nil || !ownedBy(machine, set.Name) {
		return nil
	}
	authorityGone := set.On(mapi.Other(side)) == nil
	switch isMirror := member.IsMirror(side); {
	case isMirror && side == pair.MAPI && !authorityGone && pair.Marked(machine) && !member.State().HasRequest():
		return []pair.Write{{Verb: pair.Remove, Before: machine}} // Retired with its set.
	case isMirror && pair.Deleting(machine):
		return nil // Its owner reference is what tells forwards that the garbage collector did this.
	case !isMirror && authorityGone && pair.Marked(set.On(side)) && !set.TearingDown && counterpart != nil && ownedBy(counterpart, set.Name):
		// The authority was deleted with its members, and this one lives on the other side.
		return []pair.Write{{Verb: pair.Delete, Before: machine}}
	}
	return pair.Edit(pair.Patch, machine, pair.Release)
}

func ownedBy(machine client.Object, set string) bool {
	ref := mapi.OwningSet(machine)
	return ref != nil && ref.Name == set
}
