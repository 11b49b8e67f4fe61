package handover

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatClusterAPILeftOnANodeIsNotItsOwn(t *testing.T) {
	wrote := func(manager, metadata string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:metadata":` + metadata + `}`)}
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Labels: map[string]string{"team": "billing", "tier": "edge"},
		ManagedFields: []metav1.ManagedFieldsEntry{
			wrote("kubectl-label", `{"f:labels":{"f:team":{}}}`),
			wrote("manager", `{"f:annotations":{"f:cluster.x-k8s.io/machine":{}},"f:labels":{"f:tier":{}}}`),
		},
	}}
	NewWithT(t).Expect(ownKeys(node, "labels", node.Labels)).To(Equal(map[string]string{"team": "billing"}))
}
