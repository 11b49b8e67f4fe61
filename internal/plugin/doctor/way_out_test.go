package doctor

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARestartIsNoAdviceForWhatIsScaledToZero(t *testing.T) {
	g, d := NewWithT(t), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "manager"}}
	g.Expect(controller{deployment: d}.wayOut()).To(ContainSubstring("oc rollout restart -n ns deployment/manager"))
	d.Spec.Replicas = new(int32(0))
	g.Expect(controller{deployment: d}.wayOut()).To(Equal("start it with oc scale -n ns deployment/manager --replicas 1"))
}
