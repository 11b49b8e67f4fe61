package safety

import (
	"crypto/rand"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/keys"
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

// PauseAcknowledged reports whether the object says Paused=True.
func PauseAcknowledged(obj client.Object) bool {
	switch obj.(type) {
	case *mapiv1.Machine, *mapiv1.MachineSet:
		return mapi.ConditionIs(obj, mapi.PausedCondition, corev1.ConditionTrue)
	}
	return holds(obj, clusterv1.PausedCondition)
}

// AcknowledgePause writes Paused=True in the place of a Cluster API manager. Every process of that manager which ran
// before the object got its pause must be known to have ended.
func AcknowledgePause(obj client.Object) {
	setCondition(obj, clusterv1.PausedCondition, "Fenced", "The manager was stopped for a forced return")
}

// pauseCondition holds an attempt's pause on an object that has the annotation already, and whose metadata may not be
// writable. The write has the same effect: it voids any unpausing write that is still on its way.
const pauseCondition = "HandoverPause"

// RenewPause writes an attempt's pause into the status of a Cluster API mirror.
func RenewPause(obj client.Object, value string) {
	setCondition(obj, pauseCondition, "RollingBack", value)
}

// ForgetRenewal undoes RenewPause.
func ForgetRenewal(obj client.Object) { removeCondition(obj, pauseCondition) }

// SetAttemptPause writes an attempt's pause. It is bound to the object, so that a restored one is told apart.
func SetAttemptPause(obj client.Object, value string) { SetPause(obj, value+"@"+string(obj.GetUID())) }
