package nodes

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
)

func TestAnAddressIdentifiesOnlyWhatHasNothingBetter(t *testing.T) {
	g, addresses := NewWithT(t), []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.7"}}
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: addresses}}
	machine := &mapiv1.Machine{Spec: mapiv1.MachineSpec{ProviderID: new("aws://a/i-1")}, Status: mapiv1.MachineStatus{Addresses: addresses}}
	g.Expect(identities(machine)).To(ContainElement(identity(node)))
	machine.Status.Phase = new(mapiv1.PhaseFailed)
	g.Expect(identities(machine)).To(ConsistOf("i-1"))

	node.Spec.ProviderID = "aws:///a/i-2"
	g.Expect(IsForeign(node, machine)).To(BeTrue())
	node.Spec.ProviderID = "aws:///a/i-1"
	g.Expect(IsForeign(node, machine)).To(BeFalse())
}

func TestAHeartbeatIsNoNews(t *testing.T) {
	stripped := func(version string, beat time.Duration, ready corev1.ConditionStatus) client.Object {
		node, _ := Strip(&corev1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: metav1.NewTime(time.Now().Add(beat))}},
		}})
		return node.(client.Object)
	}
	for ready, isNews := range map[corev1.ConditionStatus]bool{corev1.ConditionTrue: false, corev1.ConditionUnknown: true} {
		update := event.UpdateEvent{ObjectOld: stripped("1", 0, corev1.ConditionTrue), ObjectNew: stripped("2", time.Minute, ready)}
		NewWithT(t).Expect(IgnoreHeartbeats.Update(update)).To(Equal(isNews))
	}
}
