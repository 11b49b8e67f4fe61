package plan

import (
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// setOwners gives an object on that side the owners that match its counterpart's.
func setOwners(p *pair.Pair, side pair.Side, obj client.Object) {
	switch obj.(type) {
	case *mapiv1.MachineSet:
	case *clusterv1.MachineSet:
		ownByCluster(p, obj)
	case *mapiv1.Machine:
		followSet(p, side, obj)
	case *clusterv1.Machine:
		followSet(p, side, obj)
		ownByCluster(p, obj)
	default:
		OwnByMachine(p, obj)
	}
}

// OwnByMachine does for an infrastructure machine what Cluster API would, were its Machine not paused. Without that
// owner, as just after a restore, the provider never acknowledges a pause.
func OwnByMachine(p *pair.Pair, infra client.Object) {
	setController(infra, p.CAPI, pair.CAPI, pair.Machine)
}

func followSet(p *pair.Pair, side pair.Side, machine client.Object) {
	if owner := keys.OwningSet(machine); owner != nil && (p.Set == nil || p.Set.Name != owner.Name) {
		Release(machine)
	}
	switch {
	case p.Set == nil || !pair.Present(p.Set.On(side)) || p.Set.Clash() != nil:
	case p.HasOwningSet():
		setController(machine, p.Set.On(side), side, pair.MachineSet)
	case p.Set.IsMirror(side):
		Release(machine)
	case !p.Held(mapi.Other(side)) && !p.Set.Held(side): // After a restore it is for the set to say who has a place.
		// An active set keeps a member that has lost its owner. It would otherwise launch one in its place.
		setController(machine, p.Set.On(side), side, pair.MachineSet)
	}
}

// OwnersLag reports whether sync has yet to give a Machine's mirror the right owner. Both sides must exist.
func OwnersLag(p *pair.Pair) bool {
	side := mapi.Other(p.LeadingSide())
	mirror := pair.Copy(p.On(side))
	setOwners(p, side, mirror)
	shieldIfAlone(p, mirror)
	return !equality.Semantic.DeepEqual(metav1.GetControllerOfNoCopy(mirror), metav1.GetControllerOfNoCopy(p.On(side)))
}

// Shield makes the Cluster the controller of a Cluster API mirror that has none. A set adopts any Machine without a
// controller that it selects, paused or not, and may then delete it as surplus.
func Shield(p *pair.Pair, machine client.Object) {
	if metav1.GetControllerOfNoCopy(machine) != nil || p.Facts.MissingCluster() != nil {
		return
	}
	ref := clusterReference(p)
	ref.Controller = new(true)
	machine.SetOwnerReferences(append(slices.DeleteFunc(machine.GetOwnerReferences(), isCluster), ref))
}

// shieldIfAlone leaves the way open for a recorded set that is still to be restored. A policy keeps the others off.
func shieldIfAlone(p *pair.Pair, obj client.Object) {
	if _, isMachine := obj.(*clusterv1.Machine); isMachine && p.Recorded == "" {
		Shield(p, obj)
	}
}

func unshield(obj client.Object) {
	if pair.Shielded(obj) {
		metav1.GetControllerOfNoCopy(obj).Controller = nil
	}
}

func isCluster(ref metav1.OwnerReference) bool { return ref.Kind == "Cluster" }

func clusterReference(p *pair.Pair) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: p.Facts.Cluster.Name, UID: p.Facts.Cluster.UID}
}

func ownByCluster(p *pair.Pair, obj client.Object) {
	if len(obj.GetOwnerReferences()) > 0 || p.Facts.MissingCluster() != nil {
		return
	}
	obj.SetOwnerReferences([]metav1.OwnerReference{clusterReference(p)})
}

func setController(obj, owner client.Object, side pair.Side, kind pair.Kind) {
	if metav1.IsControlledBy(obj, owner) {
		return
	}
	groupVersion := clusterv1.GroupVersion
	if side == pair.MAPI {
		groupVersion = mapiv1.GroupVersion
	}
	others := slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return isCluster(ref) || ref.UID == owner.GetUID() || ref.Controller != nil && *ref.Controller
	})
	obj.SetOwnerReferences(append(others, *metav1.NewControllerRef(owner, groupVersion.WithKind(string(kind)))))
}

// Release drops a Machine's reference to its set, so that the garbage collector spares it when the set goes.
func Release(machine client.Object) {
	machine.SetOwnerReferences(slices.DeleteFunc(machine.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.Kind == string(pair.MachineSet)
	}))
}

func ownersDiffer(a, b client.Object) bool {
	return !equality.Semantic.DeepEqual(a.GetOwnerReferences(), b.GetOwnerReferences())
}

// StopCounting plans the write that takes a deleting member out of its Cluster API set, which would otherwise launch
// no replacement until a budget or hook lets it go. That may be waiting for the replacement.
func StopCounting(p *pair.Pair) Step {
	if p.Kind != pair.Machine || !pair.Deleting(p.CAPI) || !pair.Deleting(p.On(p.LeadingSide())) || !p.CameFromMachineAPI() ||
		!p.SetIsActive() || !pair.Present(p.Set.CAPI) || !metav1.IsControlledBy(p.CAPI, p.Set.CAPI) || p.Facts.MissingCluster() != nil {
		return Step{}
	}
	if owner := metav1.GetControllerOfNoCopy(p.Set.CAPI); owner != nil && !isCluster(*owner) {
		return Step{} // A MachineDeployment bounds its surge by that count.
	}
	return Step{Name: "StopCounting", Side: pair.CAPI, Writes: Edit(Patch, p.CAPI, func(obj client.Object) {
		Release(obj)
		Shield(p, obj)
	})}
}
