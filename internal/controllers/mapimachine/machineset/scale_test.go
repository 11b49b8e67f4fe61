package machineset

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func TestMembersFollowTheTemplate(t *testing.T) {
	f := newFixture(t, func(spec *mapiv1.MachineSetSpec) {
		spec.Template.Annotations = map[string]string{"note": "kept"}
		spec.Template.Spec = mapiv1.MachineSpec{AuthoritativeAPI: mapi.ClusterAPI, ProviderID: new("aws:///a/i-pasted")}
	})
	f.pass()
	f.Expect(f.machines()).To(HaveLen(1))
	machine := f.machines()[0]
	f.Expect(machine.Name).To(HavePrefix("workers-"))
	f.Expect(metav1.IsControlledBy(&machine, f.set)).To(BeTrue())
	f.Expect(machine.Labels).To(Equal(f.set.Spec.Template.Labels))
	f.Expect(machine.Annotations).To(Equal(map[string]string{"note": "kept", keys.RecordAnnotation: "v1/" + machine.Name + "/" + f.set.Name}))
	f.Expect(machine.Spec).To(Equal(mapiv1.MachineSpec{AuthoritativeAPI: mapi.ClusterAPI}))
	f.Expect(machine.Finalizers).To(BeEmpty(), "nobody would take it off a Machine that Cluster API runs")
}

func TestAStaleCacheNeitherCreatesNorDeletesTwice(t *testing.T) {
	f := newFixture(t, replicas(3))
	f.catchUp()
	f.stalePass()
	f.stalePass()
	f.Expect(f.machines()).To(HaveLen(3))

	f.patch(f.set, `{"spec": {"replicas": 2}}`)
	f.catchUp()
	f.Expect(api.Delete(f.ctx, &f.machines()[2])).To(Succeed())
	f.stalePass()
	f.Expect(f.machines()).To(HaveLen(2))

	f.patch(f.set, `{"spec": {"replicas": 3}}`)
	f.catchUp()
	f.orphan("unseen", mapi.MachineAPI)
	f.stalePass()
	f.Expect(f.machines()).To(HaveLen(3))
}

func TestALargeSetGrowsInSteps(t *testing.T) {
	f := newFixture(t, replicas(maxStep+2))
	f.Expect(f.pass()).To(BeNumerically(">", 0))
	f.Expect(f.machines()).To(HaveLen(maxStep))
	f.Expect(f.pass()).To(BeZero())
	f.Expect(f.machines()).To(HaveLen(maxStep + 2))
}

func TestAdoptionRespectsAuthority(t *testing.T) {
	f := newFixture(t, replicas(2))
	f.patch(f.orphan("a-mirror", mapi.ClusterAPI), `{"metadata": {"labels": {"`+mapi.SetLabel+`": "workers"}}}`)
	f.orphan("b-ours", mapi.MachineAPI)
	f.patch(f.orphan("c-foreign", mapi.MachineAPI), `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Other", "name": "x", "uid": "x", "controller": true}]}}`)
	f.pass()
	f.Expect(f.machines()).To(HaveExactElements(
		HaveField("OwnerReferences", BeEmpty()),
		HaveField("OwnerReferences", ConsistOf(HaveField("UID", f.set.UID))),
		HaveField("OwnerReferences", ConsistOf(HaveField("Kind", "Other")))))
	f.Expect(f.set.Status.Replicas).To(BeEquivalentTo(2))

	f.patch(f.set, `{"spec": {"replicas": 0}}`)
	f.pass()
	f.Expect(f.pass()).To(BeZero())
	f.Expect(f.machines()).To(ConsistOf(HaveField("Name", "a-mirror"), HaveField("Name", "c-foreign")), "only sync can say whose a mirror is")
}

func TestAnUnownedMirrorThatDoesNotNameTheSetDoesNotCount(t *testing.T) {
	f := newFixture(t, replicas(1))
	f.orphan("a-mirror", mapi.ClusterAPI)
	f.pass()
	f.Expect(f.machines()).To(HaveLen(2))
}

func TestARelabelledMemberIsReplacedAndAFailedOneIsNot(t *testing.T) {
	f := newFixture(t, replicas(2))
	f.pass()
	f.patch(&f.machines()[0], `{"metadata": {"labels": {"pool": "quarantine"}}}`)
	f.patch(&f.machines()[1], `{"status": {"phase": "Failed", "errorMessage": "lost"}}`)
	f.pass()
	f.Expect(f.machines()).To(And(HaveLen(3), HaveEach(HaveField("OwnerReferences", HaveLen(1)))))
}

func TestDeletionOrder(t *testing.T) {
	machine := func(name string, day int, change func(*mapiv1.Machine)) mapiv1.Machine {
		m := mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)}}
		m.Status.NodeRef = &corev1.ObjectReference{}
		change(&m)
		return m
	}
	annotated := func(key, value string) func(*mapiv1.Machine) {
		return func(m *mapiv1.Machine) { m.Annotations = map[string]string{"machine.openshift.io/" + key: value} }
	}
	machines := []mapiv1.Machine{
		machine("old", 1, annotated("delete-machine", "")),
		machine("new", 9, func(*mapiv1.Machine) {}),
		machine("nodeless", 5, func(m *mapiv1.Machine) { m.Status.NodeRef = nil }),
		machine("failed", 4, func(m *mapiv1.Machine) { m.Status.ErrorMessage = new("lost") }),
		machine("marked", 3, annotated("delete-machine", "true")),
		machine("legacy", 2, annotated("cluster-api-delete-machine", "yes")),
	}
	for policy, want := range map[mapiv1.MachineSetDeletePolicy][]string{
		"":       {"legacy", "marked", "failed", "nodeless", "new", "old"},
		"Random": {"legacy", "marked", "failed", "nodeless", "new", "old"},
		"Oldest": {"legacy", "marked", "failed", "old", "nodeless", "new"},
		"Newest": {"marked", "legacy", "failed", "new", "nodeless", "old"},
	} {
		var names []string
		for _, m := range slices.SortedFunc(slices.Values(machines), deletionOrder(policy)) {
			names = append(names, m.Name)
		}
		NewWithT(t).Expect(names).To(Equal(want), string(policy))
	}
}

func TestStatusAndScale(t *testing.T) {
	f := newFixture(t, func(spec *mapiv1.MachineSetSpec) { spec.Replicas, spec.MinReadySeconds = new(int32(4)), 60 })
	for name, ready := range map[string]corev1.NodeCondition{
		"long":   {Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(f.clock.Now().Add(-time.Hour))},
		"lately": {Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(f.clock.Now().Add(-20 * time.Second))},
		"down":   {Status: corev1.ConditionUnknown},
	} {
		ready.Type = corev1.NodeReady
		f.nodes = append(f.nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}}})
		f.patch(f.orphan(name, mapi.MachineAPI), `{"status": {"nodeRef": {"name": "`+name+`"}}}`)
	}
	counts := func() []int32 {
		s := f.set.Status
		return []int32{s.Replicas, s.FullyLabeledReplicas, s.ReadyReplicas, s.AvailableReplicas}
	}
	f.Expect(f.pass()).To(BeNumerically("~", 40*time.Second, time.Second))
	f.Expect(counts()).To(Equal([]int32{4, 1, 2, 1}))
	f.clock.Step(40 * time.Second)
	f.Expect(f.pass()).To(BeZero())
	f.Expect(counts()).To(Equal([]int32{4, 1, 2, 2}))
	f.Expect(f.set.Status.ObservedGeneration).To(Equal(f.set.Generation))

	scale := &autoscalingv1.Scale{}
	f.Expect(api.SubResource("scale").Get(f.ctx, f.set, scale)).To(Succeed())
	f.Expect(scale.Status).To(Equal(autoscalingv1.ScaleStatus{Replicas: 4, Selector: "pool=a"}))

	atRest := f.set.ResourceVersion
	f.pass()
	f.Expect(f.set.ResourceVersion).To(Equal(atRest))
}

func TestAnInvalidSelectorIsReportedOnce(t *testing.T) {
	f := newFixture(t, func(spec *mapiv1.MachineSetSpec) { spec.Template.Labels = nil })
	f.pass()
	f.pass()
	f.Expect(f.machines()).To(BeEmpty())
	f.Expect(f.set.Status.ErrorMessage).To(HaveValue(ContainSubstring("spec.selector (pool=a) does not match")))
	f.Expect(f.events.Events).To(HaveLen(1))

	f.patch(f.set, `{"spec": {"template": {"metadata": {"labels": {"pool": "a"}}}}}`)
	f.pass()
	f.Expect(f.machines()).To(HaveLen(1))
	f.Expect(f.set.Status.ErrorMessage).To(BeNil())

	f = newFixture(t, func(spec *mapiv1.MachineSetSpec) { spec.Selector.MatchLabels, spec.Replicas = nil, new(int32(0)) })
	f.orphan("bystander", mapi.MachineAPI)
	f.pass()
	f.Expect(f.machines()).To(HaveLen(1))
	f.Expect(f.set.Status.ErrorMessage).To(HaveValue(ContainSubstring("spec.selector is empty")))
}

func TestTheUsersNodeLabelsSurviveAnnotation(t *testing.T) {
	for before, after := range map[string]string{
		"":                               "kubernetes.io/arch=arm64",
		"team=red":                       "team=red,kubernetes.io/arch=arm64",
		"a=b, kubernetes.io/arch=custom": "a=b, kubernetes.io/arch=custom",
	} {
		set := metav1.ObjectMeta{Annotations: map[string]string{labelsAnnotation: before}}
		annotate(&set, cloud.Capacity{VCPUs: 4, MemoryMiB: 8192, GPUs: 1, Architecture: "arm64"})
		NewWithT(t).Expect(set.Annotations).To(Equal(map[string]string{
			"machine.openshift.io/vCPU": "4", "machine.openshift.io/memoryMb": "8192", "machine.openshift.io/GPU": "1",
			"capacity.cluster-autoscaler.kubernetes.io/labels": after,
		}))
	}
}
