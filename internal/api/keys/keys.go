// Package keys names what our programs store on objects of either API, and reads what needs no client.
package keys

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	// MarkerAnnotation is on every mirror, on either side.
	MarkerAnnotation = "machine-handover.io/mirror"
	// GeneratedAnnotation is on the templates that we make, and reads v1/<set>/<template>. With the template's own name
	// in it, a user's copy is not taken for ours.
	GeneratedAnnotation = "machine-handover.io/generated"
	// SyncFinalizer holds a mirror until sync has dealt with its deletion. The name is the one OpenShift uses.
	SyncFinalizer = "sync.machine.openshift.io/finalizer"
)

// OpenShift's namespaces.
const (
	DefaultMAPINamespace = "openshift-machine-api"
	DefaultCAPINamespace = "openshift-cluster-api"
)

// InfrastructureName is the name of OpenShift's one Infrastructure object.
const InfrastructureName = "cluster"

// OwningSet returns the reference to the MachineSet that controls a Machine of either API, or nil.
func OwningSet(machine metav1.Object) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(machine); ref != nil && ref.Kind == "MachineSet" {
		return ref
	}
	return nil
}

// SetAnnotation sets one annotation.
func SetAnnotation(obj metav1.Object, key, value string) {
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{key: value}))
}
