package pair

import (
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/mapi"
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
	if p.Set == nil || !Present(p.Set.On(side)) || p.Set.Clash() != nil {
		return
	}
	if mapi.OwningSet(p.On(mapi.Other(side))) != nil {
		setController(machine, p.Set.On(side), side, MachineSet)
	} else if p.Set.IsMirror(side) {
		// Only a mirror set lets go. An active one would adopt the Machine again, or launch one in its place.
		Release(machine)
	}
}

func (p *Pair) ownByCluster(obj client.Object) {
	if len(obj.GetOwnerReferences()) > 0 || p.Facts.MissingCluster() != nil {
		return
	}
	obj.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: p.Facts.Cluster.Name, UID: p.Facts.Cluster.UID,
	}})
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
		return ref.Kind == "Cluster" || ref.UID == owner.GetUID() || ref.Controller != nil && *ref.Controller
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
