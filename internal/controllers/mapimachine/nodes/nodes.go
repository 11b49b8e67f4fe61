// Package nodes finds which Node and Machine belong together, from a cache that holds little of each Node.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const (
	// byIdentity indexes both kinds by instance id and by address. A Node has one identity, a Machine several.
	byIdentity = "identity"
	byNodeName = "nodeName"
)

// ErrAmbiguous means that a Machine and a Node do not match one to one.
var ErrAmbiguous = errors.New("cannot tell which Node is this Machine's")

// Index adds the indexes that this package reads.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(ctx, &corev1.Node{}, byIdentity, func(obj client.Object) []string { return []string{identity(obj.(*corev1.Node))} }),
		indexer.IndexField(ctx, &mapiv1.Machine{}, byIdentity, func(obj client.Object) []string { return identities(obj.(*mapiv1.Machine)) }),
		indexer.IndexField(ctx, &mapiv1.Machine{}, byNodeName, func(obj client.Object) []string {
			if ref := obj.(*mapiv1.Machine).Status.NodeRef; ref != nil {
				return []string{ref.Name}
			}
			return nil
		}))
}

// InstanceID returns the last part of a providerID, which is all that its several spellings have in common.
func InstanceID(providerID string) string {
	if id := providerID[strings.LastIndexByte(providerID, '/')+1:]; id != "" {
		return id
	}
	return providerID
}

// identity falls back on the address only for a Node that names no instance: addresses are reused.
func identity(node *corev1.Node) string {
	if node.Spec.ProviderID != "" {
		return InstanceID(node.Spec.ProviderID)
	}
	if i := slices.IndexFunc(node.Status.Addresses, isInternalIP); i >= 0 {
		return node.Status.Addresses[i].Address
	}
	return ""
}

func identities(machine *mapiv1.Machine) []string {
	var all []string
	if providerID := ptr.Deref(machine.Spec.ProviderID, ""); providerID != "" {
		all = append(all, InstanceID(providerID))
	}
	if ptr.Deref(machine.Status.Phase, "") == mapiv1.PhaseFailed {
		return all // Its addresses may be another instance's by now.
	}
	for _, address := range machine.Status.Addresses {
		if isInternalIP(address) && address.Address != "" {
			all = append(all, address.Address)
		}
	}
	return all
}

func isInternalIP(address corev1.NodeAddress) bool { return address.Type == corev1.NodeInternalIP }

// Find returns the Machine's Node, or nil if it has none that is not being deleted.
func Find(ctx context.Context, cache client.Reader, machine *mapiv1.Machine) (*corev1.Node, error) {
	for _, id := range identities(machine) {
		list := &corev1.NodeList{}
		if err := cache.List(ctx, list, client.MatchingFields{byIdentity: id}); err != nil {
			return nil, err
		}
		found := slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return node.DeletionTimestamp != nil })
		if len(found) > 1 {
			return nil, fmt.Errorf("%w: %d Nodes match %s; delete the stale ones", ErrAmbiguous, len(found), id)
		}
		if len(found) == 1 {
			return &found[0], soleClaim(ctx, cache, machine, id)
		}
	}
	return nil, nil
}

func soleClaim(ctx context.Context, cache client.Reader, machine *mapiv1.Machine, id string) error {
	claimants, err := machines(ctx, cache, byIdentity, id)
	for _, other := range claimants {
		if other.Name != machine.Name {
			return fmt.Errorf("%w: the Machine %s matches %s too", ErrAmbiguous, other.Name, id)
		}
	}
	return err
}

// LinkedToClusterAPI reports whether the instance has a Node that names a Cluster API Machine.
func LinkedToClusterAPI(ctx context.Context, cache client.Reader, instanceID string) (bool, error) {
	list := &corev1.NodeList{}
	err := cache.List(ctx, list, client.MatchingFields{byIdentity: instanceID}, client.UnsafeDisableDeepCopy)
	return slices.ContainsFunc(list.Items, func(node corev1.Node) bool { return node.Annotations["cluster.x-k8s.io/machine"] != "" }), err
}

// IsForeign reports whether the Node runs on another instance than the Machine's, as when a name is reused.
func IsForeign(node *corev1.Node, machine *mapiv1.Machine) bool {
	providerID := ptr.Deref(machine.Spec.ProviderID, "")
	return providerID != "" && node.Spec.ProviderID != "" && InstanceID(providerID) != InstanceID(node.Spec.ProviderID)
}

// Machines returns the cached Machines that match the Node or refer to it, some perhaps twice. Do not change them.
func Machines(ctx context.Context, cache client.Reader, node *corev1.Node) ([]mapiv1.Machine, error) {
	matching, matchErr := machines(ctx, cache, byIdentity, identity(node))
	linked, err := machines(ctx, cache, byNodeName, node.Name)
	return append(matching, linked...), errors.Join(matchErr, err)
}

func machines(ctx context.Context, cache client.Reader, index, value string) ([]mapiv1.Machine, error) {
	list := &mapiv1.MachineList{}
	err := cache.List(ctx, list, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Ready returns the Node's Ready condition without its heartbeat. It is empty if the Node has none.
func Ready(node *corev1.Node) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return corev1.NodeCondition{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}
		}
	}
	return corev1.NodeCondition{}
}

// Strip is the cache's transform. Such a Node can be patched, but must never be sent whole.
func Strip(obj any) (any, error) {
	node, ok := obj.(*corev1.Node)
	if !ok {
		return obj, nil
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, CreationTimestamp: node.CreationTimestamp, DeletionTimestamp: node.DeletionTimestamp,
			Labels: node.Labels, Annotations: node.Annotations,
		},
		Spec:   corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Taints: node.Spec.Taints},
		Status: corev1.NodeStatus{Addresses: node.Status.Addresses, Conditions: []corev1.NodeCondition{Ready(node)}},
	}, nil
}

// IgnoreHeartbeats drops the updates that change nothing in a stripped Node.
var IgnoreHeartbeats = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before := *e.ObjectOld.(*corev1.Node)
	before.ResourceVersion = e.ObjectNew.GetResourceVersion()
	return !equality.Semantic.DeepEqual(&before, e.ObjectNew)
}}
