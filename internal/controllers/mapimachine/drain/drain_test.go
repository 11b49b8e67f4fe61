package drain

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubefake "k8s.io/client-go/kubernetes/fake"
)

func TestControlPlaneNodesAreCordonedOneAtATime(t *testing.T) {
	g := NewWithT(t)
	node := func(name, role string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"node-role.kubernetes.io/" + role: ""}}}
	}
	first, second, worker := node("first", "master"), node("second", "control-plane"), node("worker", "worker")
	drainer := New(kubefake.NewClientset(first, second, worker))
	g.Expect(drainer.Pass(t.Context(), first)).To(Satisfy(Progress.Done))
	g.Expect(drainer.Pass(t.Context(), second)).To(Equal(Progress{Ahead: "first"}))
	g.Expect(drainer.Pass(t.Context(), worker)).To(Satisfy(Progress.Done))
}

func TestAMessageNamesOnlyAFewPods(t *testing.T) {
	NewWithT(t).Expect(Progress{Leaving: strings.Fields("a b c d e f g")}.String()).To(Equal("waiting for the end of a, b, c, d, e and 2 more"))
}
