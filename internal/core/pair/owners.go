package pair

import (
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// setOwners gives an object on that side the owners that match its counterpart's.
func (p *Pair) setOwners(side Side, obj client.Object) {
	switch obj.(type) {
	case *mapiv1.MachineSet:
	case *clusterv1.MachineSet:
		p.ownByCluster(obj)
	case *mapiv1.Machine:
		p.followSet(side, obj)
	case *clusterv1.Machine:
		p.followSet(side, obj)
		p.ownByCluster(obj)
	default:
		setController(obj, p.CAPI, CAPI, Machine)
	}
}

func (p *Pair) followSet(side Side, machine client.Object) {
	if owner := mapi.OwningSet(machine); owner != nil && (p.Set == nil || p.Set.Name != owner.Name) {
		Release(machine)
	}
	switch {
	case p.Set == nil || !Present(p.Set.On(side)) || p.Set.Clash() != nil:
	case p.hasOwningSet() || !p.Set.IsMirror(side):
		// An active set keeps a stray too. It would otherwise launch one in its place.
		setController(machine, p.Set.On(side), side, MachineSet)
	default:
		Release(machine)
	}
}

// OwnersLag reports whether sync has yet to give a Machine's mirror the right owner. Both sides must exist.
func (p *Pair) OwnersLag() bool {
	side := mapi.Other(p.leadingSide())
	mirror := Copy(p.On(side))
	p.setOwners(side, mirror)
	p.shieldIfExposed(mirror)
	return !equality.Semantic.DeepEqual(metav1.GetControllerOfNoCopy(mirror), metav1.GetControllerOfNoCopy(p.On(side)))
}

// Shield makes the Cluster the controller of a Cluster API mirror that has none. A set adopts any Machine without a
// controller that it selects, paused or not, and may then delete it as surplus.
func (p *Pair) Shield(machine client.Object) {
	if metav1.GetControllerOfNoCopy(machine) != nil || p.Facts.MissingCluster() != nil {
		return
	}
	ref := p.clusterReference()
	ref.Controller = new(true)
	machine.SetOwnerReferences(append(slices.DeleteFunc(machine.GetOwnerReferences(), isCluster), ref))
}

// shieldIfExposed leaves the way open for a set that is still to be restored, as long as no other wants the Machine.
func (p *Pair) shieldIfExposed(obj client.Object) {
	if _, isMachine := obj.(*clusterv1.Machine); isMachine && (p.Set == nil && !p.mayBeStray() || len(p.Rivals(CAPI, obj)) > 0) {
		p.Shield(obj)
	}
}

func shielded(obj client.Object) bool {
	_, isMachine := obj.(*clusterv1.Machine)
	return isMachine && metav1.GetControllerOfNoCopy(obj) != nil && isCluster(*metav1.GetControllerOfNoCopy(obj))
}

func unshield(obj client.Object) {
	if shielded(obj) {
		metav1.GetControllerOfNoCopy(obj).Controller = nil
	}
}

func isCluster(ref metav1.OwnerReference) bool { return ref.Kind == "Cluster" }

func (p *Pair) clusterReference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: p.Facts.Cluster.Name, UID: p.Facts.Cluster.UID}
}

func (p *Pair) ownByCluster(obj client.Object) {
	if len(obj.GetOwnerReferences()) > 0 || p.Facts.MissingCluster() != nil {
		return
	}
	obj.SetOwnerReferences([]metav1.OwnerReference{p.clusterReference()})
}

func setController(obj, owner client.Object, side Side, kind Kind) {
	if metav1.IsControlledBy(obj, owner) {
		return
	}
	groupVersion := clusterv1.GroupVersion
	if side == MAPI {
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
		return ref.Kind == string(MachineSet)
	}))
}

func ownersDiffer(a, b client.Object) bool {
	return !equality.Semantic.DeepEqual(a.GetOwnerReferences(), b.GetOwnerReferences())
}
