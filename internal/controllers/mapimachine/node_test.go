package mapimachine_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (s subject) setReady(status corev1.ConditionStatus, since time.Time) {
	s.patch(s.node(), `{"status": {"conditions": [{"type": "Ready", "status": "`+string(status)+`", "lastTransitionTime": "`+since.Format(time.RFC3339)+`"}]}}`)
}

var containers = []corev1.Container{{Name: "main", Image: "none"}}

func (s subject) addPod(name string, owners ...metav1.OwnerReference) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.name + "-" + name, OwnerReferences: owners},
		Spec:       corev1.PodSpec{NodeName: s.name, Containers: containers, TerminationGracePeriodSeconds: new(int64(3600))},
	}
	s.Expect(api.Create(s.ctx, pod)).To(Succeed())
	return pod
}

// grace returns the period that the pod was evicted with, or nil.
func (s subject) grace(pod *corev1.Pod) *int64 {
	s.Expect(api.Get(s.ctx, client.ObjectKeyFromObject(pod), pod)).To(Succeed())
	return pod.DeletionGracePeriodSeconds
}

func TestANodeGetsLabelsAnnotationsAndTaints(t *testing.T) {
	s := newSubject(t)
	s.run(`{spec: {metadata: {labels: {role: infra}, annotations: {note: ours}},
		taints: [{key: gpu, effect: NoSchedule}, {key: set, value: ours, effect: NoSchedule}]}}`, func(node *corev1.Node) {
		node.Labels = map[string]string{"role": "worker", "kubelet": "kept"}
		node.Spec.Taints = []corev1.Taint{{Key: "set", Value: "theirs", Effect: "NoSchedule"}}
		node.Spec.PodCIDR = "10.128.0.0/24"
	})
	node := s.node()
	s.Expect(s.machine().Status.NodeRef).To(Equal(&corev1.ObjectReference{Kind: "Node", Name: node.Name, UID: node.UID}))
	s.Expect(node.Labels).To(Equal(map[string]string{"role": "infra", "kubelet": "kept"}))
	s.Expect(node.Annotations).To(Equal(map[string]string{"note": "ours", "machine.openshift.io/machine": "default/" + s.name}))
	s.Expect(node.Spec.Taints).To(ContainElements(HaveField("Key", "gpu"), HaveField("Value", "theirs")))
	s.Expect(node.Spec.Taints).NotTo(ContainElement(HaveField("Value", "ours")))
	s.Expect(node.Spec.PodCIDR).To(Equal("10.128.0.0/24"), "what the cache strips must survive the patch")

	s.patch(s.machine(), `{"spec": {"metadata": {"labels": {"role": null, "later": "added"}}}}`)
	s.Eventually(s.node).Should(HaveField("Labels", And(HaveKey("later"), HaveKey("role"))))

	flipped := time.Now().Add(time.Hour).Truncate(time.Second)
	s.setReady(corev1.ConditionFalse, flipped)
	s.Eventually(s.machine).Should(HaveField("Status.LastUpdated.Time", BeTemporally("==", flipped)))
	s.Expect(s.phase()).To(Equal("Running"))
}

func TestOnlyANodeWithoutAProviderIDIsMatchedByAddress(t *testing.T) {
	s := newSubject(t)
	s.create(`{}`, "")
	s.Eventually(s.phase).Should(Equal("Provisioned"))
	addresses := s.machine().Status.Addresses
	s.another().register(func(node *corev1.Node) { node.Status.Addresses = addresses })
	s.register(func(node *corev1.Node) { node.Spec.ProviderID, node.Status.Addresses = "", addresses })
	s.Eventually(s.phase).Should(Equal("Running"))
	s.Expect(s.machine().Status.NodeRef.Name).To(Equal(s.name))
}

func TestTwoMatchingNodesAreReportedAndNeitherIsLinked(t *testing.T) {
	s := newSubject(t)
	stale := s.another()
	s.register(nil)
	stale.register(func(node *corev1.Node) { node.Spec.ProviderID = s.node().Spec.ProviderID })
	s.create(`{}`, "")
	s.Eventually(s.events).Should(ContainElement(And(HavePrefix("FailedLink"), ContainSubstring("2 Nodes match"))))
	s.Expect(s.machine().Status.NodeRef).To(BeNil())
	s.Expect(api.Delete(s.ctx, stale.node())).To(Succeed())
	s.Eventually(s.phase).Should(Equal("Running"))
}

func TestALabelThatTheNodeRefusesIsReportedAndHoldsNoDeletion(t *testing.T) {
	s := newSubject(t)
	s.register(nil)
	s.create(`{spec: {metadata: {labels: {role: "not valid"}}}}`, "")
	s.Eventually(s.events).Should(ContainElement(And(HavePrefix("FailedLink"), ContainSubstring("not valid"))))
	s.delete()
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(s.node()).To(BeNil())
}

func TestAFailingNodeRevealsATerminationBeforeTheResync(t *testing.T) {
	s := newSubject(t)
	s.run(`{}`, nil)
	s.onEC2(func(a *account) { a.instances[0].state = "terminated" })
	s.setReady(corev1.ConditionUnknown, time.Now())
	s.Eventually(s.phase).Should(Equal("Failed"))
}

func TestADrainWaitsForPodsUnlessTheNodeIsUnreachable(t *testing.T) {
	s := newSubject(t)
	s.run(`{}`, nil)
	labels := map[string]string{"app": "agent"}
	daemons := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.name}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: containers}},
	}}
	s.Expect(api.Create(s.ctx, daemons)).To(Succeed())
	daemon, slow := s.addPod("daemon", *metav1.NewControllerRef(daemons, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))), s.addPod("slow")

	s.delete()
	s.Eventually(s.condition("Drained")).Should(HaveSuffix("waiting for the end of pod default/" + slow.Name))
	s.Expect(s.node().Spec.Unschedulable).To(BeTrue())
	s.Expect(s.grace(slow)).To(HaveValue(BeEquivalentTo(3600)))
	s.Expect(s.instances()).To(Equal([]string{"running"}))

	s.setReady(corev1.ConditionUnknown, time.Now())
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(s.grace(slow)).To(HaveValue(BeEquivalentTo(1)))
	s.Expect(s.grace(daemon)).To(BeNil())
	s.Eventually(s.events).Should(ContainElements(HavePrefix("DrainProceeds"), HavePrefix("DrainRequeued"), HavePrefix("DrainSucceeded"), HavePrefix("Delete")))
}

func TestANodeIsRemovedWithAMachineThatNeverGotItsProviderID(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.staysPending = true })
	s.register(nil)
	s.create(`{}`, "")
	s.Eventually(s.providerStatus).Should(ContainSubstring("pending"))
	s.delete()
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(s.node()).To(BeNil())
}

func TestAnExcludedNodeIsNotDrained(t *testing.T) {
	s := newSubject(t)
	s.run(`{metadata: {annotations: {machine.openshift.io/exclude-node-draining: ""}}, spec: {lifecycleHooks: {preDrain: [{name: Skipped, owner: test}]}}}`, nil)
	pod := s.addPod("stays")
	s.delete()
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(s.grace(pod)).To(BeNil())
	s.Eventually(s.events).Should(ContainElement(HavePrefix("DrainSkipped")))
}

func TestANodeThatReusesTheNameIsLeftAlone(t *testing.T) {
	s := newSubject(t)
	s.run(`{}`, nil)
	s.Expect(api.Delete(s.ctx, s.node())).To(Succeed())
	s.register(func(node *corev1.Node) { node.Spec.ProviderID = "aws:///us-east-1a/i-newcomer" })
	s.delete()
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(s.node()).To(HaveField("Spec.Unschedulable", false))
}

func TestControlPlaneNodesDrainOneAtATime(t *testing.T) {
	first := newSubject(t)
	second := first.another()
	for role, s := range map[string]subject{"control-plane": first, "master": second} {
		s.run(`{spec: {lifecycleHooks: {preTerminate: [{name: Hold, owner: test}]}}}`, func(node *corev1.Node) {
			node.Labels = map[string]string{"node-role.kubernetes.io/" + role: ""}
		})
	}
	first.delete()
	second.delete()
	first.Eventually(func() []string { return []string{first.condition("Drained")(), second.condition("Drained")()} }).
		Should(ConsistOf(HavePrefix("True"), ContainSubstring("one at a time")))
	if second.node().Spec.Unschedulable {
		first, second = second, first
	}
	second.Consistently(second.node).Should(HaveField("Spec.Unschedulable", false))

	first.patch(first.machine(), `{"spec": {"lifecycleHooks": null}}`)
	second.Eventually(second.condition("Drained")).Should(HavePrefix("True"))
	first.Expect(first.node()).To(BeNil())
}
