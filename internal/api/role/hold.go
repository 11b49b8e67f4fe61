package role

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// The values of keys.HeldLabel. deploy/policies/restored.yaml gives the first.
const held, surplus = "v1", "v1-surplus"

// Held reports whether the object exists and waits for its place. Until it has one it launches nothing, no running set
// adopts it, and its marker is void.
func Held(obj metav1.Object) bool { return obj != nil && obj.GetLabels()[keys.HeldLabel] == held }

// Surplus reports whether a Machine API Machine came back to a set that had no room. It runs on, and no set counts it.
func Surplus(obj metav1.Object) bool { return obj != nil && obj.GetLabels()[keys.HeldLabel] == surplus }

// Hold makes the object Held.
func Hold(obj metav1.Object) { label(obj, held) }

// TurnAway makes the object Surplus.
func TurnAway(obj metav1.Object) { label(obj, surplus) }

// Lift ends a hold. Surplus stays so.
func Lift(obj metav1.Object) {
	if Held(obj) {
		delete(obj.GetLabels(), keys.HeldLabel)
	}
}

func label(obj metav1.Object, value string) {
	obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{keys.HeldLabel: value}))
}
