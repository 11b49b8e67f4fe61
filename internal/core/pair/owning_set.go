package pair

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// This file decides which set a Machine belongs to. Its authority's owner says so. An authority can lack one while
// its set is paused, retired or being restored, and is then a stray.

// SetName returns the name of the set that owns a Machine, going by the authority first, or "".
func (p *Pair) SetName() string {
	first := p.LeadingSide()
	for _, obj := range []client.Object{p.On(first), p.On(mapi.Other(first))} {
		if p.Kind == Machine && obj != nil && keys.OwningSet(obj) != nil {
			return keys.OwningSet(obj).Name
		}
	}
	return ""
}

// LeadingSide is the authority's side, or the only one that exists.
func (p *Pair) LeadingSide() Side {
	side := cmp.Or(p.Leader(), CAPI)
	if p.On(side) == nil {
		return mapi.Other(side)
	}
	return side
}

// HasOwningSet reports whether the Machine's authority is controlled by a set.
func (p *Pair) HasOwningSet() bool {
	authority := p.On(p.LeadingSide())
	return authority != nil && keys.OwningSet(authority) != nil
}

func (p *Pair) readSet(ctx context.Context, reader client.Reader) error {
	p.Set, p.sets = nil, nil
	if p.Kind != Machine {
		return nil
	}
	if p.HasOwningSet() {
		p.Set = &Pair{Kind: MachineSet, Name: p.SetName(), Facts: p.Facts}
		for _, side := range Sides {
			if err := p.Set.readObject(ctx, reader, side); err != nil {
				return err
			}
		}
	}
	if p.MAPI == nil || p.Set != nil && Present(p.Set.MAPI) && Present(p.Set.CAPI) {
		return nil // Both its sides get an owner, so no other set can take them.
	}
	p.sets = map[Side][]client.Object{}
	for _, side := range Sides {
		var err error
		if p.sets[side], err = List(ctx, reader, MachineSet.NewList(side), p.namespace(side), labels.Everything()); err != nil {
			return err
		}
	}
	if p.Set == nil && !p.KeptOut() {
		p.Set = p.formerSet()
	}
	return nil
}

// formerSet returns a stray's set, or nil. It goes by the same lists as Rivals: with a read of its own, it could miss a
// set that is being restored, which would then pass for a rival.
func (p *Pair) formerSet() *Pair {
	for _, name := range p.possibleSets() {
		set := &Pair{Kind: MachineSet, Name: name, Facts: p.Facts}
		for _, side := range Sides {
			if obj, found := lo.Find(p.sets[side], func(obj client.Object) bool { return obj.GetName() == name }); found {
				set.put(side, obj)
			}
		}
		if p.straysFrom(set) {
			return set
		}
	}
	return nil
}

func (p *Pair) possibleSets() (names []string) {
	if p.SetName() != "" {
		names = append(names, p.SetName())
	}
	if p.MayBeStray() {
		names = append(names, mapi.SetsNamedBy(p.On(p.LeadingSide()))...)
	}
	return slices.Compact(names)
}

// MayBeStray tells a member that has lost its owner from a Machine that never had one. The second is shielded when
// its mirror is built, and stays so.
func (p *Pair) MayBeStray() bool {
	if p.MAPI == nil || ProviderID(p.MAPI) == "" || Shielded(p.CAPI) || p.KeptOut() {
		return false
	}
	authority := p.On(p.LeadingSide())
	return metav1.GetControllerOfNoCopy(authority) == nil && len(mapi.SetsNamedBy(authority)) > 0
}

// KeptOut reports whether a Machine is on record as no set's member, whatever its labels and its mirror's owner say.
func (p *Pair) KeptOut() bool {
	return p.MAPI != nil && lo.HasKey(p.MAPI.GetAnnotations(), keys.NotAdoptedAnnotation) && !p.HasOwningSet()
}

// straysFrom reports whether a Machine whose authority has no owner is a member of the set all the same.
func (p *Pair) straysFrom(set *Pair) bool {
	side := p.LeadingSide()
	authority, mirror := p.On(side), p.On(mapi.Other(side))
	if p.CAPI == nil && set.CAPI != nil && !set.IsMirror(CAPI) {
		return false // The set has made up its count without this Machine, and would delete one as surplus.
	}
	if Present(set.On(side)) {
		return set.Selector(side).Matches(labels.Set(authority.GetLabels()))
	}
	if mirror == nil {
		return false
	}
	owner, named := keys.OwningSet(mirror), slices.Contains(mapi.SetsNamedBy(authority), set.Name)
	if owner != nil && owner.Name == set.Name {
		return named || side == CAPI // Machine API adopts no mirror, so an owner there is one that sync gave.
	}
	return named && set.Counts(mapi.Other(side), mirror)
}

// Shielded reports whether a Cluster API Machine has the Cluster as its controller, so that no set can adopt it.
func Shielded(obj client.Object) bool {
	_, isMachine := obj.(*clusterv1.Machine)
	return isMachine && metav1.GetControllerOfNoCopy(obj) != nil && metav1.GetControllerOfNoCopy(obj).Kind == "Cluster"
}

// Rivals returns the sets on that side, other than the Machine's own, that select the object.
func (p *Pair) Rivals(side Side, machine client.Object) (rivals []*Pair) {
	for _, obj := range p.sets[side] {
		set := &Pair{Kind: MachineSet, Name: obj.GetName(), Facts: p.Facts}
		set.put(side, obj)
		if Present(obj) && (p.Set == nil || p.Set.Name != set.Name) && set.Selector(side).Matches(labels.Set(machine.GetLabels())) {
			rivals = append(rivals, set)
		}
	}
	slices.SortFunc(rivals, func(a, b *Pair) int { return cmp.Compare(a.Name, b.Name) })
	return rivals
}

// ActiveRival names one of Rivals that is not a mirror, and would adopt the object if it could. It is "" if there is none.
func (p *Pair) ActiveRival(side Side, machine client.Object) string {
	for _, set := range p.Rivals(side, machine) {
		if !set.IsMirror(side) {
			return set.Name
		}
	}
	return ""
}
