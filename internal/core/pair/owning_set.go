package pair

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// This file decides which set a Machine belongs to. Its authority's owner says so. An authority can lack one while
// its set is paused, retired or being restored, and then its record does.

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
	p.Set, p.Recorded, p.sets = nil, "", nil
	if p.Kind != Machine || p.MAPI == nil && p.CAPI == nil {
		return nil
	}
	if p.HasOwningSet() {
		p.Set, p.Recorded = &Pair{Kind: MachineSet, Name: p.SetName(), Facts: p.Facts}, p.SetName()
		for _, side := range Sides {
			if err := p.Set.readObject(ctx, reader, side); err != nil {
				return err
			}
		}
		if p.MAPI == nil || Present(p.Set.MAPI) && Present(p.Set.CAPI) {
			return nil // Each side that it has gets an owner, so no other set can take it.
		}
	}
	p.sets = map[string]*Pair{}
	for _, side := range Sides {
		sets, err := List(ctx, reader, MachineSet.NewList(side), p.Namespace(side), labels.Everything())
		if err != nil {
			return err
		}
		for _, set := range sets {
			p.sets[set.GetName()] = cmp.Or(p.sets[set.GetName()], &Pair{Kind: MachineSet, Name: set.GetName(), Facts: p.Facts})
			p.sets[set.GetName()].put(side, set)
		}
	}
	if p.Set == nil {
		p.Recorded = p.recordedSet()
		p.Set = p.sets[p.Recorded]
	}
	return nil
}

// recordedSet returns the set of a Machine whose authority no set controls.
func (p *Pair) recordedSet() string {
	authority := p.On(p.LeadingSide())
	if metav1.GetControllerOfNoCopy(authority) != nil || Shielded(p.CAPI) || role.Surplus(p.MAPI) {
		return ""
	}
	claims := p.claims()
	if name, found := lo.Find(claims, p.isSelectedBy); found {
		return name
	}
	name, _ := lo.Find(claims, func(name string) bool { return p.sets[name] == nil }) // It may yet be restored.
	return name
}

// claims returns the sets that the Machine's objects name, the most reliable first.
func (p *Pair) claims() (names []string) {
	side := p.LeadingSide()
	// An annotation would reach the Node, so the record of a Machine under Cluster API is the label that its set gives it.
	if label := p.On(side).GetLabels()[clusterv1.MachineSetNameLabel]; side == CAPI && label != "" {
		name, found := lo.FindKeyBy(p.sets, func(name string, _ *Pair) bool { return format.MustEqualValue(name, label) })
		names = append(names, lo.Ternary(found, name, label))
	}
	for _, obj := range []client.Object{p.MAPI, p.CAPI} {
		if name, found := membership.Recorded(obj); found {
			return lo.Compact(append(names, name))
		}
	}
	if p.MAPI == nil && role.Of(p.CAPI) != role.RestoredMirror || ProviderID(p.On(side)) == "" {
		return names
	}
	guesses := append([]string{p.SetName()}, membership.Guess(p.On(side))...)
	if p.Held(MAPI) || p.Held(CAPI) {
		return lo.Compact(slices.Concat(names, guesses, []string{p.ActiveRival(side, p.On(side))}))
	}
	// Outside a restore, a name that no set has is a coincidence.
	return append(names, lo.Filter(guesses, func(name string, _ int) bool { return p.sets[name] != nil })...)
}

// isSelectedBy reports whether the set exists, and would count the Machine if it were its owner.
func (p *Pair) isSelectedBy(name string) bool {
	set, side := p.sets[name], p.LeadingSide()
	switch {
	case set == nil:
		return false
	case p.CAPI == nil && set.Authority() == CAPI && !p.Held(MAPI) && !set.Held(CAPI):
		return false // The set has made up its count without this Machine, and would delete one as surplus.
	case set.On(side) == nil:
		side = mapi.Other(side)
	}
	return p.On(side) == nil || set.Selector(side).Matches(labels.Set(p.On(side).GetLabels()))
}

// Shielded reports whether a Cluster API Machine has the Cluster as its controller, so that no set can adopt it.
func Shielded(obj client.Object) bool {
	_, isMachine := obj.(*clusterv1.Machine)
	return isMachine && metav1.GetControllerOfNoCopy(obj) != nil && metav1.GetControllerOfNoCopy(obj).Kind == "Cluster"
}

// ActiveRival names a set that is in charge on that side and selects the object, but is not the Machine's own. It would
// adopt the object if it could. The name is "" if there is none.
func (p *Pair) ActiveRival(side Side, machine client.Object) string {
	for _, name := range slices.Sorted(maps.Keys(p.sets)) {
		set := p.sets[name]
		active := Present(set.On(side)) && !set.IsMirror(side) && role.Of(set.On(side)) != role.RestoredMirror
		if name != p.Recorded && active && set.Selector(side).Matches(labels.Set(machine.GetLabels())) {
			return name
		}
	}
	return ""
}
