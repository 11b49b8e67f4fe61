package authority

import (
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
)

// LastLookLimit keeps a slow EC2 from holding a pair in Migrating. After it, the answer is no.
const LastLookLimit = 10 * time.Second

// OwesLastLook reports whether a handover waits for the pause, and for the verdict that goes with it.
func OwesLastLook(stored client.Object) bool {
	return leavingMachineAPI(stored) && !mapi.HandoverIs(stored, mapi.ReasonRollingBack) &&
		(!mapi.ConditionIs(stored, mapi.PausedCondition, corev1.ConditionTrue) || mapi.Condition(stored, mapi.AdoptableCondition) == nil)
}

// Vouch stores the outcome of a look at EC2 as the condition Adoptable. A good one is kept only for a handover.
func Vouch(obj client.Object, objection *cloud.Objection, err error) {
	verdict := mapiv1.Condition{Type: mapi.AdoptableCondition, Status: corev1.ConditionTrue}
	switch {
	case err != nil && Active(obj) && mapi.Condition(obj, verdict.Type) == nil:
		return // The last look has yet to come.
	case err != nil:
		verdict.Status, verdict.Reason, verdict.Message = corev1.ConditionUnknown, "CannotTell", "mapi-machine cannot see in EC2 whether Cluster API would do the same: "+err.Error()
	case objection != nil:
		verdict.Status, verdict.Severity, verdict.Reason, verdict.Message = corev1.ConditionFalse, mapiv1.ConditionSeverityWarning, objection.Reason, objection.Message
	case Active(obj):
		mapi.RemoveConditions(obj, verdict.Type)
		return
	}
	mapi.SetCondition(obj, verdict)
}

// Verdict returns the reason of the condition Adoptable, or "".
func Verdict(obj client.Object) string {
	return lo.FromPtr(mapi.Condition(obj, mapi.AdoptableCondition)).Reason
}
