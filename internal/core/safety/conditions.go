package safety

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	contract "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cluster API's own kinds have Kubernetes' conditions. An infrastructure machine still has those of the older contract.
type (
	withConditions interface {
		GetConditions() []metav1.Condition
		SetConditions([]metav1.Condition)
	}
	withOlderConditions interface {
		GetConditions() contract.Conditions
		SetConditions(contract.Conditions)
	}
)

func holds(obj client.Object, kind string) bool {
	switch o := obj.(type) {
	case withConditions:
		return meta.IsStatusConditionTrue(o.GetConditions(), kind)
	case withOlderConditions:
		return slices.ContainsFunc(o.GetConditions(), func(c contract.Condition) bool { return string(c.Type) == kind && c.Status == corev1.ConditionTrue })
	}
	return false
}

func setCondition(obj client.Object, kind, reason, message string) {
	switch o := obj.(type) {
	case withConditions:
		conditions := o.GetConditions()
		meta.SetStatusCondition(&conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		o.SetConditions(conditions)
	case withOlderConditions:
		if !slices.ContainsFunc(o.GetConditions(), func(c contract.Condition) bool { return string(c.Type) == kind && c.Message == message }) {
			removeCondition(obj, kind)
			o.SetConditions(append(o.GetConditions(), contract.Condition{
				Type: contract.ConditionType(kind), Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now().Rfc3339Copy(),
			}))
		}
	}
}

func removeCondition(obj client.Object, kind string) {
	switch o := obj.(type) {
	case withConditions:
		o.SetConditions(slices.DeleteFunc(o.GetConditions(), func(c metav1.Condition) bool { return c.Type == kind }))
	case withOlderConditions:
		o.SetConditions(slices.DeleteFunc(o.GetConditions(), func(c contract.Condition) bool { return string(c.Type) == kind }))
	}
}
