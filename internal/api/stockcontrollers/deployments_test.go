package stockcontrollers

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestStockHasStoppedOnceNoDeploymentWouldRunARival(t *testing.T) {
	g := NewWithT(t)
	stopped := func(replicas int32, containers []corev1.Container) error {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "mapi", Name: "any-name"}}
		d.Spec.Replicas, d.Spec.Template.Spec.Containers = &replicas, containers
		return Stopped(t.Context(), fake.NewClientBuilder().WithObjects(d).Build(), "mapi")
	}
	for _, rival := range []string{"machine-controller", "machineset-controller", "nodelink-controller", "machine-api-migration"} {
		containers := []corev1.Container{{Name: rival}, {Name: "machine-healthcheck-controller"}}
		g.Expect(stopped(1, containers)).To(MatchError(ContainSubstring("mapi/any-name still runs OpenShift's own " + rival + ":")))
		g.Expect(stopped(0, containers)).To(Succeed())
		g.Expect(stopped(1, WithoutRivals(containers))).To(Succeed())
		g.Expect(WithoutRivals(WithoutRivals(containers))).To(Equal(WithoutRivals(containers)))
	}
}
