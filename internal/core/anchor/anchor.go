// Package anchor keeps Cluster API's drains switched on.
//
// Cluster API skips the drain, the pre-drain hooks and the Node's deletion unless its Cluster has a control-plane
// Machine. OpenShift's control plane stays under Machine API, so the anchor stands in: a paused Machine with that label,
// and with no instance, no set and no counterpart.
package anchor

import (
	"cmp"
	"context"
	"fmt"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Name is the anchor's.
const Name = keys.AnchorName

const (
	// label is what the admission policy knows the anchor by.
	label, version = "machine-handover.io/anchor", "v1"
	description    = "This is no real Machine. Cluster API drains no Node without it, so leave it, also after oc handover uninstall."
)

// Is reports whether an object is the anchor, in whatever state.
func Is(obj client.Object) bool {
	_, isMachine := obj.(*clusterv1.Machine)
	return isMachine && obj.GetName() == Name
}

// Holds reports whether Cluster API counts the Machine, which may be nil, as part of a control plane.
func Holds(machine *clusterv1.Machine) bool {
	return machine != nil && machine.DeletionTimestamp == nil && metav1.HasLabel(machine.ObjectMeta, clusterv1.MachineControlPlaneLabel)
}

// Keeper creates and mends the anchor of a Cluster.
type Keeper struct {
	Client        client.Client
	Provider      *platform.Provider
	MAPINamespace string
}

// Keep leaves the anchor as it should be. While the Cluster is being deleted, it only lets a deleted anchor go.
func (k Keeper) Keep(ctx context.Context, cluster *clusterv1.Cluster) error {
	if err := k.Client.Get(ctx, client.ObjectKey{Namespace: k.MAPINamespace, Name: Name}, &mapiv1.Machine{}); !apierrors.IsNotFound(err) {
		return cmp.Or(err, fmt.Errorf("a Machine API Machine has the name %s, which the anchor needs: replace it by one with another name", Name))
	}
	stored := &clusterv1.Machine{}
	err := k.Client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: Name}, stored)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	switch wanted := stored.DeepCopy(); {
	case err == nil && stored.DeletionTimestamp != nil:
		wanted.Finalizers = nil // Cluster API gives its own to a paused Machine, and never takes it off.
		if err := k.Client.Patch(ctx, wanted, mapi.Conditional(stored)); client.IgnoreNotFound(err) != nil {
			return err
		}
	case err == nil && cluster.DeletionTimestamp == nil:
		if dress(wanted, cluster); equality.Semantic.DeepEqual(stored, wanted) {
			return nil
		}
		return k.Client.Patch(ctx, wanted, mapi.Conditional(stored))
	}
	if cluster.DeletionTimestamp != nil {
		return nil
	}
	return k.Client.Create(ctx, k.newAnchor(cluster))
}

func (k Keeper) newAnchor(cluster *clusterv1.Cluster) *clusterv1.Machine {
	machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: Name}, Spec: clusterv1.MachineSpec{
		ClusterName: cluster.Name,
		Bootstrap:   clusterv1.Bootstrap{DataSecretName: new("")},
		// The schema asks for one. It never exists, so even an anchor that is unpaused launches nothing.
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: k.Provider.GroupVersion.Group, Kind: k.Provider.Machine.Name, Name: Name},
	}}
	dress(machine, cluster)
	return machine
}

// dress makes the Cluster the anchor's controller, so that no set adopts it.
func dress(machine *clusterv1.Machine, cluster *clusterv1.Cluster) {
	machine.Labels = labels.Merge(machine.Labels, labels.Set{label: version, clusterv1.MachineControlPlaneLabel: "", clusterv1.ClusterNameLabel: cluster.Name})
	machine.Annotations = labels.Merge(machine.Annotations, labels.Set{clusterv1.PausedAnnotation: "true", "kubernetes.io/description": description})
	machine.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: cluster.Name, UID: cluster.UID, Controller: new(true),
	}}
}
