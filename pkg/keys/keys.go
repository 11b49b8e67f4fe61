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
	// ReceiptAnnotation is on an authority to which an edit of its mirror has been forwarded.
	ReceiptAnnotation = "machine-handover.io/forwarded"
	// RequestAnnotation is on a Machine API object, and says who asked for its handover through the plugin.
	RequestAnnotation = "machine-handover.io/request"
	// RetireAnnotation asks sync to remove the mirror of a Machine without a set, and to leave its instance alone.
	RetireAnnotation = "machine-handover.io/retire"
	// RecordAnnotation is on sets, on Machine API's Machines and on mirrors, and reads v1/<own name>/<set>. The set is
	// empty for what belongs to none. Unlike an owner it survives a restore, which the name tells from a copy.
	RecordAnnotation = "machine-handover.io/record"
	// NotAdoptedAnnotation is how earlier releases recorded that a Machine has no set. Backups still have it.
	NotAdoptedAnnotation = "machine-handover.io/not-adopted"
	// EarlierScaleAnnotation is written by a policy with each request on a set. It reads v1/<count> if the target had
	// another count than the source just then, and else v1/.
	EarlierScaleAnnotation = "machine-handover.io/earlier-scale"
	// RollAnnotation is on a set while its Machines are being replaced. Package history reads it.
	RollAnnotation = "machine-handover.io/roll"
	// SurgeAnnotation is on a Machine that is about to take a member's place, and reads v1/<set>.
	SurgeAnnotation = "machine-handover.io/surge"
	// HintsAnnotation is on the anchor. Package hints writes it, and the policy launch-hints reads it.
	HintsAnnotation = "machine-handover.io/launch-hints"
	// HintedGroupsAnnotation reads v1/<ids>: the security groups that this policy has added to an AWSMachine.
	HintedGroupsAnnotation = "machine-handover.io/hinted-groups"
	// GuardedAnnotation says which guards against pruning are ours, and reads v1/<who put them>/<keys>.
	GuardedAnnotation = "machine-handover.io/guarded"
	// SupersededAnnotation is on a Cluster API set whose boot image has been replaced, and reads v1/<the template that it
	// had from the admin>/<the one in its place>. The policy boot-image reads it.
	SupersededAnnotation = "machine-handover.io/superseded"
	// HeldLabel is on what has come back from a backup. Package role reads it.
	HeldLabel = "machine-handover.io/held"
	// SyncFinalizer holds a mirror until sync has dealt with its deletion. The name is the one OpenShift uses.
	SyncFinalizer = "sync.machine.openshift.io/finalizer"
)

// OpenShift's namespaces.
const (
	DefaultMAPINamespace = "openshift-machine-api"
	DefaultCAPINamespace = "openshift-cluster-api"
)

// AnchorName is the name of the Cluster API Machine that package anchor keeps.
const AnchorName = "machine-handover-anchor"

// ProbeName is the name of the infrastructure machine with which package fitness asks the provider a question.
const ProbeName = "machine-handover-probe"

// InfrastructureName is the name of OpenShift's one Infrastructure object.
const InfrastructureName = "cluster"

// OwningSet returns the reference to the MachineSet that controls a Machine of either API, or nil.
func OwningSet(machine metav1.Object) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(machine); ref != nil && ref.Kind == "MachineSet" {
		return ref
	}
	return nil
}

// Retirement returns the value of RetireAnnotation for an object. With the UID in it, it means nothing on a copy.
func Retirement(obj metav1.Object) string { return "v1/" + string(obj.GetUID()) }

// SetAnnotation sets one annotation.
func SetAnnotation(obj metav1.Object, key, value string) {
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{key: value}))
}
