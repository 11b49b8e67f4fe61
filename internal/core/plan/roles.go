package plan

import (
	"maps"
	"reflect"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/machine-handover/machine-handover/internal/api/gitops"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// The names of the two steps that follow a commit.
const StepSeal, StepActivate = "Seal", "Activate"

// dress gives an object all that a mirror wears: the marker, the record, the finalizers and, in Cluster API, the pause.
func dress(p *pair.Pair, side pair.Side, obj client.Object, uid types.UID, base merge.Base) {
	authority, receipt := p.On(mapi.Other(side)), ""
	if reflect.TypeOf(obj) == reflect.TypeOf(p.Kind.New(side)) {
		receipt = safety.ReceiptID(authority)
		membership.Record(obj, p.Recorded)
	}
	if role.Lift(obj); p.Kind == pair.Machine && p.Held(mapi.Other(side)) {
		role.Hold(obj)
	}
	safety.Mark(obj, uid, authority.GetUID(), base.With(merge.BaseOf(hookFields(obj))), receipt)
	for _, key := range append([]string{keys.ReceiptAnnotation}, p.Facts.Provider().LastApplied...) {
		delete(obj.GetAnnotations(), key)
	}
	if side == pair.CAPI {
		safety.SetPause(obj, role.MirrorPause)
		shieldIfAlone(p, obj)
	} else if p.Recorded == "" && (gitops.Tracker(obj) != "" || lo.SomeBy(lo.Keys(obj.GetLabels()), convert.IsTrackingLabel)) {
		gitops.Guard(obj, gitops.ForMirror) // Its manifest is about to leave Git, and the neighbours still need it.
	}
	if !pair.Deleting(obj) {
		for _, finalizer := range mirrorFinalizers(p, obj) {
			controllerutil.AddFinalizer(obj, finalizer)
		}
	}
}

// mark dresses after and plans the patch from current. Two things are not worth a write of their own, and wait for
// some other change: the object's UID in the marker, and the first record on a Cluster API Machine.
func mark(p *pair.Pair, side pair.Side, current, after client.Object, base merge.Base) []Write {
	dress(p, side, after, safety.MarkedUID(current), base)
	if _, recorded := membership.Recorded(current); !recorded && side == pair.CAPI && p.Kind == pair.Machine {
		delete(after.GetAnnotations(), keys.RecordAnnotation)
	}
	if len(Diff(Patch, current, after)) == 0 {
		return nil
	}
	dress(p, side, after, current.GetUID(), base)
	return Diff(Patch, current, after)
}

// Seal plans the next write that makes a side a mirror without changing its fields.
//
// If the side was carried to the other, its base is what it now holds. If not, its base is what the other side says
// it should hold, so that whatever differs is later undone and reported as an edit.
func Seal(p *pair.Pair, side pair.Side, carried bool) (Step, error) {
	for _, part := range p.Parts(side) {
		if p.HasBase(side, part) {
			continue
		}
		object, infra := p.On(side), p.Infra
		if !carried {
			if desired, err := p.ConvertForMirror(side); err == nil {
				object, infra = desired.Object, desired.Infra
			}
		}
		if part == p.Infra {
			object = infra
		}
		fields, err := p.Fields(object, p.Template(side, infra))
		if err != nil {
			return Step{}, err
		}
		return Step{Name: StepSeal, Side: side, Writes: mark(p, side, part, pair.Copy(part), merge.BaseOf(fields))}, nil
	}
	return Step{}, nil
}

// Reseal plans the write that brings a sealed source's base up to an edit which has been carried since. With the old
// base, a neighbour's next edit would look like a conflict.
func Reseal(p *pair.Pair, side pair.Side) (Step, error) {
	source := p.On(side)
	fields, err := p.Fields(source, p.Template(side, p.Infra))
	if base := merge.BaseOf(fields); err == nil && !maps.Equal(base, p.Base(side, source)) {
		return Step{Name: StepSeal, Side: side, Writes: mark(p, side, source, pair.Copy(source), base)}, nil
	}
	return Step{}, err
}

// Activate plans the next write that takes off a side whatever only a mirror or a paused source should wear.
func Activate(p *pair.Pair, side pair.Side) Step {
	for _, part := range p.Parts(side) {
		_, hasMarker := part.GetAnnotations()[keys.MarkerAnnotation]
		if !p.Held(side) && (hasMarker || safety.PausedByUs(part) || pair.HasSyncFinalizer(part)) {
			return Step{Name: StepActivate, Side: side, Writes: Edit(Patch, part, func(obj client.Object) {
				undress(p, obj)
				unshield(obj)
			})}
		}
	}
	return Step{}
}

func undress(p *pair.Pair, obj client.Object) {
	if safety.Marked(obj) || safety.PausedByUs(obj) {
		delete(obj.GetAnnotations(), clusterv1.PausedAnnotation)
	}
	delete(obj.GetAnnotations(), keys.MarkerAnnotation)
	delete(obj.GetAnnotations(), keys.RetireAnnotation)
	gitops.Unguard(obj, gitops.ForMirror)
	controllerutil.RemoveFinalizer(obj, keys.SyncFinalizer)
	if machine, ofCAPI := obj.(*clusterv1.Machine); ofCAPI {
		// They would reach the Node.
		delete(machine.Annotations, keys.RecordAnnotation)
		delete(machine.Annotations, keys.NotAdoptedAnnotation)
		if p.Set != nil {
			entrust(p, p.Set, machine)
		}
	}
}

// Seed plans the next write that gives a Machine API object born under Cluster API its authority.
func Seed(p *pair.Pair) (Step, error) {
	if p.Rejection != nil {
		return Step{}, p.Rejection
	}
	if err := p.Facts.MissingCluster(); err != nil {
		return Step{}, err
	}
	desired, err := p.Convert(pair.CAPI)
	if err != nil {
		return Step{}, err
	}

	var writes []Write
	obj := pair.Copy(desired.Object)
	if p.Kind == pair.MachineSet {
		writes = append(writes, generateTemplate(p, obj, desired.Infra, desired.Infra))
	} else if p.CAPI != nil {
		obj = pair.Copy(desired.Infra)
	} else {
		// CAPA may launch before Cluster API has added this, and cannot terminate once the Machine is gone.
		controllerutil.AddFinalizer(obj, clusterv1.MachineFinalizer)
	}
	setOwners(p, pair.CAPI, obj)
	writes = append(writes, Write{Verb: Create, After: obj})
	for i := range writes {
		writes[i].Carries = true
	}
	return Step{Name: "Seed", Side: pair.CAPI, Confirm: pair.OwningSet | p.Kind.Members(), Writes: writes}, nil
}

// mirrorFinalizers includes the object's native finalizer, so that a deletion just after a commit is not missed.
func mirrorFinalizers(p *pair.Pair, obj client.Object) []string {
	switch obj.(type) {
	case *mapiv1.MachineSet:
		return []string{keys.SyncFinalizer}
	case *mapiv1.Machine:
		return []string{keys.SyncFinalizer, mapiv1.MachineFinalizer}
	case *clusterv1.MachineSet:
		return []string{keys.SyncFinalizer, clusterv1.MachineSetFinalizer}
	case *clusterv1.Machine:
		return []string{keys.SyncFinalizer, clusterv1.MachineFinalizer}
	}
	return []string{keys.SyncFinalizer, p.Facts.Provider().Finalizer}
}
