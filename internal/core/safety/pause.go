package safety

import (
	"crypto/rand"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	contract "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
)

// NewAttemptPause returns a pause value that no other attempt uses. Writing it always changes the object, which
// voids the precondition of any unpausing write that an earlier attempt still has on its way.
func NewAttemptPause() string { return role.PausePrefix + strings.ToLower(rand.Text()[:12]) }

// Pause returns the value of Cluster API's paused annotation.
func Pause(obj client.Object) (value string, paused bool) {
	value, paused = obj.GetAnnotations()[clusterv1.PausedAnnotation]
	return value, paused
}

// PausedByUs tells our pauses from a user's.
func PausedByUs(obj client.Object) bool {
	value, _ := Pause(obj)
	return strings.HasPrefix(value, role.PausePrefix)
}

// SetPause writes the paused annotation.
func SetPause(obj client.Object, value string) {
	keys.SetAnnotation(obj, clusterv1.PausedAnnotation, value)
}

// PauseAcknowledged reports whether the object's own controller says Paused=True.
func PauseAcknowledged(obj client.Object) bool {
	switch o := obj.(type) {
	case *mapiv1.Machine, *mapiv1.MachineSet:
		return mapi.ConditionIs(o, mapi.PausedCondition, corev1.ConditionTrue)
	case *clusterv1.Machine:
		return meta.IsStatusConditionTrue(o.Status.Conditions, clusterv1.PausedCondition)
	case *clusterv1.MachineSet:
		return meta.IsStatusConditionTrue(o.Status.Conditions, clusterv1.PausedCondition)
	case interface{ GetConditions() contract.Conditions }: // An infrastructure machine.
		return slices.ContainsFunc(o.GetConditions(), func(c contract.Condition) bool {
			return c.Type == clusterv1.PausedCondition && c.Status == corev1.ConditionTrue
		})
	}
	return false
}

// SetAttemptPause writes an attempt's pause. It is bound to the object, so that a restored one is told apart.
func SetAttemptPause(obj client.Object, value string) { SetPause(obj, value+"@"+string(obj.GetUID())) }
