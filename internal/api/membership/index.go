package membership

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// ControllerIndex is a cache's index of Machines by ControllerOf. Those without a controller are under NoController.
const ControllerIndex, NoController = "controller", "none"

// ControllerOf returns an object's key in ControllerIndex.
func ControllerOf[O metav1.Object](obj O) string {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return string(ref.UID)
	}
	return NoController
}

// SetOf returns the name of the set that controls a Machine, or "".
func SetOf[O metav1.Object](machine O) string {
	return ptr.Deref(keys.OwningSet(machine), metav1.OwnerReference{}).Name
}
