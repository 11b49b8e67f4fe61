package framework

import (
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// ExpectOrderlyDeletion gives a Machine under Cluster API a hook, a volume and a pod under a budget, and has it deleted.
// Each of the three must hold the instance in turn, and the Machine and its Node must then go.
func (m Machine) ExpectOrderlyDeletion(remove func()) {
	const hook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/backup"
	t, node, before := m.t, m.Node(), m.t.EC2()
	pod, lift := m.RunPod()
	detach := t.AttachVolume(node)
	t.Patch(m.CAPI(), `{"metadata":{"annotations":{%q:"e2e"}}}`, hook)
	heldAt := func(stage string) {
		t.await(func(g Gomega) { g.Expect(m.CAPI().Status.Conditions).To(ContainElement(HaveField("Reason", stage))) })
		t.Expect(t.EC2().Terminated).To(Equal(before.Terminated), stage)
	}

	remove()
	heldAt(clusterv1.MachineDeletingWaitingForPreDrainHookReason)
	t.Expect(Get(t, "", node.Name, &corev1.Node{}).Spec.Unschedulable).To(BeFalse())
	t.Patch(m.CAPI(), `{"metadata":{"annotations":{%q:null}}}`, hook)

	heldAt(clusterv1.MachineDeletingDrainingNodeReason)
	t.await(func(g Gomega) {
		g.Expect(m.CAPI().Status.Conditions).To(ContainElement(HaveField("Message", ContainSubstring("disruption budget"))))
	})
	t.Expect(pair.Present(pod())).To(BeTrue())
	lift()

	heldAt(clusterv1.MachineDeletingWaitingForVolumeDetachReason)
	t.Expect(Exists(pod())).To(BeFalse())
	detach()
	t.await(func(g Gomega) { g.Expect(Exists(m.CAPI())).To(BeFalse()) })
	t.await(func(g Gomega) { g.Expect(Exists(Get(t, "", node.Name, &corev1.Node{}))).To(BeFalse(), "the Node") })
	t.Expect(t.EC2().Terminated).To(Equal(before.Terminated + 1))
}

// AttachVolume does what a storage driver would.
func (t *T) AttachVolume(node *corev1.Node) (detach func()) {
	const driver = "ebs.csi.aws.com"
	name := metav1.ObjectMeta{Name: node.Name}
	volume := &corev1.PersistentVolume{ObjectMeta: name, Spec: corev1.PersistentVolumeSpec{
		Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: node.Name}},
		ClaimRef:               &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: metav1.NamespaceDefault, Name: t.Name},
	}}
	attachment := &storagev1.VolumeAttachment{ObjectMeta: name, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: driver, NodeName: node.Name, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Name},
	}}
	t.Create(volume, attachment)
	t.PatchStatus(attachment, `{"status":{"attached":true}}`)
	t.PatchStatus(node, `{"status":{"volumesAttached":[{"name":"kubernetes.io/csi/%s^%s","devicePath":""}]}}`, driver, node.Name)
	return func() {
		t.Delete(attachment)
		t.Expect(client.IgnoreNotFound(t.Client.Status().Patch(t.Ctx, node, MergePatch(`{"status":{"volumesAttached":null}}`)))).To(Succeed())
		t.Delete(volume)
	}
}

// RegisterAgain deletes the Machine's Node, and brings it back with only what its kubelet gives it.
func (m Machine) RegisterAgain() {
	old := m.Node()
	m.t.Delete(old)
	m.t.Create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: lo.PickByKeys(old.Labels, []string{corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelInstanceTypeStable})},
		Spec:       corev1.NodeSpec{ProviderID: old.Spec.ProviderID}, Status: old.Status,
	})
}
