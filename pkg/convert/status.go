package convert

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Each change to a mirror's status is a write to the API server. So status conversion leaves alone whatever already
// says the same in other words: a condition with the right status, or addresses in another order.

// longestFailureMessage is Cluster API's limit.
const longestFailureMessage = 10240

func now() metav1.Time { return metav1.Now().Rfc3339Copy() }

func statusOf(holds bool) metav1.ConditionStatus {
	return lo.Ternary(holds, metav1.ConditionTrue, metav1.ConditionFalse)
}

// conditions are a Cluster API object's.
type conditions struct {
	list       *[]metav1.Condition
	generation int64
}

func (c conditions) set(kind string, holds bool, reasonIfTrue, reasonIfFalse string) {
	if existing := meta.FindStatusCondition(*c.list, kind); existing != nil && existing.Status == statusOf(holds) {
		existing.ObservedGeneration = c.generation
		return
	}
	condition := metav1.Condition{Type: kind, Status: statusOf(holds), Reason: reasonIfFalse, ObservedGeneration: c.generation, LastTransitionTime: now()}
	if holds {
		condition.Reason = reasonIfTrue
	}
	meta.SetStatusCondition(c.list, condition)
}

// setLegacyCondition sets one of the conditions that Cluster API keeps for clients of v1beta1.
func setLegacyCondition(list *clusterv1.Conditions, kind clusterv1.ConditionType, holds bool, reasonIfFalse string) {
	condition := clusterv1.Condition{Type: kind, Status: corev1.ConditionStatus(statusOf(holds)), LastTransitionTime: now()}
	if !holds {
		condition.Reason, condition.Severity = reasonIfFalse, clusterv1.ConditionSeverityInfo
	}
	if i := slices.IndexFunc(*list, func(c clusterv1.Condition) bool { return c.Type == kind }); i < 0 {
		*list = append(*list, condition)
	} else if (*list)[i].Status != condition.Status {
		(*list)[i] = condition
	}
}

var addressTypes = []corev1.NodeAddressType{corev1.NodeHostName, corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeInternalDNS, corev1.NodeExternalDNS}

// addressesAs converts the addresses that Cluster API's schema accepts.
func addressesAs[Address any](from []corev1.NodeAddress, convert func(corev1.NodeAddress) Address) (into []Address) {
	for _, address := range from {
		if address.Address != "" && slices.Contains(addressTypes, address.Type) {
			into = append(into, convert(address))
		}
	}
	return into
}

// setAddresses replaces a list unless it has the same members.
func setAddresses[List ~[]Address, Address comparable](list *List, want []Address) {
	if !sets.New(want...).Equal(sets.New(*list...)) {
		*list = want
	}
}

// textAs copies an optional string into another string type. An empty one is absent.
func textAs[Into, From ~string](from *From) *Into {
	return lo.EmptyableToPtr(Into(lo.FromPtr(from)))
}

func failureMessage(from *string) *string {
	return lo.EmptyableToPtr(lo.Substring(lo.FromPtr(from), 0, longestFailureMessage))
}
