package pair

import (
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
)

// dress gives an object all that a mirror wears: the marker, the finalizers and, in Cluster API, the pause.
func (p *Pair) dress(side Side, obj client.Object, uid types.UID, base merge.Base) {
	setMarker(obj, uid, p.On(mapi.Other(side)).GetUID(), base)
	if side == CAPI {
		SetPause(obj, MirrorPause)
		p.shieldIfExposed(obj)
	}
	if !Deleting(obj) {
		for _, finalizer := range mirrorFinalizers(obj) {
			controllerutil.AddFinalizer(obj, finalizer)
		}
	}
}

// mark dresses after and plans the patch from current. The marker gains the object's UID only with some other change,
// except in an active set: restored without it, the mirror would be removed, and the set would launch another.
func (p *Pair) mark(side Side, current, after client.Object, base merge.Base) []Write {
	stored, _ := markerOf(current)
	p.dress(side, after, stored.UID, base)
	writes := Diff(Patch, current, after)
	if len(writes) > 0 || stored.UID == "" && current == p.On(side) && p.Set != nil && p.Set.Leader() == side {
		p.dress(side, after, current.GetUID(), base)
		return Diff(Patch, current, after)
	}
	return nil
}

// Seal plans the next write that makes a side a mirror without changing its fields.
//
// If the side was carried to the other, its base is what it now holds. If not, its base is what the other side says
// it should hold, so that whatever differs is later undone and reported as an edit.
func (p *Pair) Seal(side Side, carried bool) (Step, error) {
	for _, part := range p.Parts(side) {
		if p.HasBase(side, part) {
			continue
		}
		object, infra := p.On(side), p.Infra
		if !carried {
			if desired, err := p.Convert(side); err == nil {
				object, infra = desired.Object, desired.Infra
			}
		}
		switch {
		case part == p.Infra:
			object, infra = infra, nil
		case side == MAPI || p.Kind == Machine:
			infra = nil
		}
		fields, err := p.fieldsOf(object, infra)
		if err != nil {
			return Step{}, err
		}
		return Step{Name: "Seal", Side: side, Writes: p.mark(side, part, Copy(part), merge.BaseOf(fields))}, nil
	}
	return Step{}, nil
}

// Activate plans the next write that takes off a side whatever only a mirror or a paused source should wear.
func (p *Pair) Activate(side Side) Step {
	for _, part := range p.Parts(side) {
		if _, hasMarker := part.GetAnnotations()[mapi.MarkerAnnotation]; !hasMarker && !PausedByUs(part) && !HasSyncFinalizer(part) {
			continue
		}
		return Step{Name: "Activate", Side: side, Writes: Edit(Patch, part, func(obj client.Object) {
			if Marked(obj) || PausedByUs(obj) {
				delete(obj.GetAnnotations(), clusterv1.PausedAnnotation)
			}
			delete(obj.GetAnnotations(), mapi.MarkerAnnotation)
			controllerutil.RemoveFinalizer(obj, mapi.SyncFinalizer)
			unshield(obj)
		})}
	}
	return Step{}
}

// Seed plans the next write that gives a Machine API object born under Cluster API its authority.
func (p *Pair) Seed() (Step, error) {
	if p.Rejection != nil {
		return Step{}, p.Rejection
	}
	if err := p.Facts.MissingCluster(); err != nil {
		return Step{}, err
	}
	desired, err := p.Convert(CAPI)
	if err != nil {
		return Step{}, err
	}

	var writes []Write
	obj := Copy(desired.Object)
	if p.Kind == MachineSet {
		writes = append(writes, p.generateTemplate(obj, desired.Infra, desired.Infra))
	} else if p.CAPI != nil {
		obj = Copy(desired.Infra)
	}
	p.setOwners(CAPI, obj)
	writes = append(writes, Write{Verb: Create, After: obj})
	for i := range writes {
		writes[i].carries = true
	}
	return Step{Name: "Seed", Side: CAPI, Confirm: OwningSet | p.Kind.Members(), Writes: writes}, nil
}
