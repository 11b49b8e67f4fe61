package mapi

import (
	"fmt"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Condition types.
const (
	// PausedCondition is mapi-machine's word on whether it acts on the object.
	PausedCondition mapiv1.ConditionType = "Paused"
	// SynchronizedCondition says whether the mirror's spec and status are in step with the authority.
	SynchronizedCondition mapiv1.ConditionType = "Synchronized"
	// HandoverCondition says where the latest request stands.
	HandoverCondition mapiv1.ConditionType = "Handover"
	// SourceCondition stands in for status.synchronizedAPI on a cluster that lacks it. It exists only while Migrating,
	// and its reason is the source.
	SourceCondition mapiv1.ConditionType = "HandoverSource"
	// AdoptableCondition is mapi-machine's word on what only EC2 knows: whether Cluster API would treat the instance, or
	// a set's launches, as Machine API does. It comes with each pause that is acknowledged. At rest it is absent unless
	// something is wrong.
	AdoptableCondition mapiv1.ConditionType = "Adoptable"
	// ReadyToLeadCondition is mapi-machine's answer to a request for MachineAPI, and exists only while that stands.
	ReadyToLeadCondition mapiv1.ConditionType = "ReadyToLead"
	// AwaitsCondition exists while a request is held up by a controller, which its reason names.
	AwaitsCondition mapiv1.ConditionType = "HandoverAwaits"
	// FormerGroupsCondition is what earlier releases stored in place of AdoptableCondition.
	FormerGroupsCondition mapiv1.ConditionType = "SecurityGroupsMatch"
	// NodeLinkedCondition is on a Machine that began as a mirror, and says whether its Node names it.
	NodeLinkedCondition mapiv1.ConditionType = "NodeLinked"
)

// Reasons of PausedCondition.
const (
	ReasonPaused    = "AuthoritativeAPINotMachineAPI"
	ReasonNotPaused = "AuthoritativeAPIMachineAPI"
)

// Reasons of SynchronizedCondition that do not depend on the kind.
const (
	ReasonSynchronized     = "ResourceSynchronized"
	ReasonAuthorityChanged = "AuthoritativeAPIChanged"
)

// Reasons of HandoverCondition.
const (
	ReasonInProgress = "InProgress"
	ReasonWaiting    = "Waiting"
	ReasonRefused    = "Refused"
	ReasonRolledBack = "RolledBack"
	ReasonCompleted  = "Completed"
	// ReasonRollingBack is InProgress for a handover that has committed, and whose target then could not take charge.
	ReasonRollingBack = "RollingBack"
)

// Condition returns the object's condition of that type, or nil.
func Condition(obj client.Object, kind mapiv1.ConditionType) *mapiv1.Condition {
	conditions := *fieldsOf(obj).conditions
	if i := slices.IndexFunc(conditions, func(c mapiv1.Condition) bool { return c.Type == kind }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

// ConditionIs reports whether the object has that condition with that status.
func ConditionIs(obj client.Object, kind mapiv1.ConditionType, status corev1.ConditionStatus) bool {
	c := Condition(obj, kind)
	return c != nil && c.Status == status
}

// SetCondition adds or replaces a condition. Its transition time moves only with its status.
func SetCondition(obj client.Object, condition mapiv1.Condition) {
	condition.LastTransitionTime = metav1.Now().Rfc3339Copy()
	existing := Condition(obj, condition.Type)
	if existing == nil {
		conditions := fieldsOf(obj).conditions
		*conditions = append(*conditions, condition)
		return
	}
	if existing.Status == condition.Status {
		condition.LastTransitionTime = existing.LastTransitionTime
	}
	*existing = condition
}

// RemoveConditions removes those of the given types.
func RemoveConditions(obj client.Object, kinds ...mapiv1.ConditionType) {
	conditions := fieldsOf(obj).conditions
	*conditions = slices.DeleteFunc(*conditions, func(c mapiv1.Condition) bool { return slices.Contains(kinds, c.Type) })
}

// SetHandover sets HandoverCondition. These conditions have no observedGeneration, so the message carries it.
func SetHandover(obj client.Object, reason, message string) {
	condition := mapiv1.Condition{Type: HandoverCondition, Status: corev1.ConditionFalse, Reason: reason, Message: message + generationSuffix(obj)}
	switch reason {
	case ReasonCompleted:
		condition.Status = corev1.ConditionTrue
	case ReasonInProgress, ReasonRollingBack:
		condition.Status = corev1.ConditionUnknown
	case ReasonWaiting:
		condition.Severity = mapiv1.ConditionSeverityInfo
	default:
		condition.Severity = mapiv1.ConditionSeverityWarning
	}
	SetCondition(obj, condition)
}

// HandoverIs reports whether HandoverCondition has that reason.
func HandoverIs(obj client.Object, reason string) bool {
	c := Condition(obj, HandoverCondition)
	return c != nil && c.Reason == reason
}

// CurrentHandover returns HandoverCondition if it answers the object's present generation, else nil.
func CurrentHandover(obj client.Object) *mapiv1.Condition {
	if c := Condition(obj, HandoverCondition); c != nil && strings.HasSuffix(c.Message, generationSuffix(obj)) {
		return c
	}
	return nil
}

// HandoverMessage returns the message of HandoverCondition without its generation.
func HandoverMessage(c *mapiv1.Condition) string {
	return c.Message[:max(0, strings.LastIndex(c.Message, " (generation "))]
}

// Abridge lists the first few names, for a message.
func Abridge(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func generationSuffix(obj client.Object) string {
	return fmt.Sprintf(" (generation %d)", obj.GetGeneration())
}

// RollBack changes a Migrating object's status so that authority returns to the source.
func RollBack(obj client.Object, why string) {
	source := StateOf(obj).Source
	SetAuthority(obj, source, source)
	SetHandover(obj, ReasonRolledBack, fmt.Sprintf("%s stays in charge: %s", source, why))
	Await(obj, "")
}

// ReasonVolumeTags is the one reason of Adoptable=False that an admin can accept. It is given only if no other stands.
const ReasonVolumeTags = "VolumeTags"
