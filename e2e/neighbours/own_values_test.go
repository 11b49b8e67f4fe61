package neighbours

import (
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

func ownValueCases(c *f.Cases) {
	refusedUntilAlike := func(change func(*mapiv1.MachineSet), own, alike, cause string) func(*f.T) {
		return func(t *f.T) {
			set, members := t.StartSet(f.MAPI, 1, change)
			t.Patch(members[0].Node(), "%s", own)
			t.Expect(f.Shell{Kubeconfig: sb.Kubeconfig}.Within(t).Handover(1, "check", set.Name)).To(ContainSubstring(cause))
			t.HandOver(f.CAPI, set)
			t.Request(f.CAPI, members[0])
			t.AwaitCondition(members[0], mapi.HandoverCondition, "^False Refused: .*"+cause)

			t.Patch(members[0].Node(), "%s", alike)
			t.Patch(members[0].MAPI(), `{"metadata":{"annotations":{%q:"again"}}}`, keys.RequestAnnotation)
			t.AwaitSettled(f.CAPI, members[0])
		}
	}
	c.It("with a label of its own is not handed over", refusedUntilAlike(func(s *mapiv1.MachineSet) { s.Spec.Template.Labels["team"] = "search" },
		`{"metadata":{"labels":{"team":"billing"}}}`, `{"metadata":{"labels":{"team":"search"}}}`, "label team=billing"))
	c.SlowIt("with an annotation of its own is not handed over", refusedUntilAlike(
		func(s *mapiv1.MachineSet) { s.Spec.Template.Annotations = map[string]string{"owner": "search"} },
		`{"metadata":{"annotations":{"owner":"billing"}}}`, `{"metadata":{"annotations":{"owner":null}}}`, "annotation owner=billing"))
	c.SlowIt("with a taint of its own is not handed over", refusedUntilAlike(func(s *mapiv1.MachineSet) {
		s.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "tenant", Value: "red", Effect: corev1.TaintEffectNoExecute}}
	}, `{"spec":{"taints":[{"key":"tenant","value":"blue","effect":"NoExecute"}]}}`, `{"spec":{"taints":null}}`, "taint tenant=blue"), release.Taints)

	c.SlowIt("under Cluster API keeps its own label from a set that follows it", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		t.HandOver(f.CAPI, members[0])
		t.Patch(members[0].Node(), `{"metadata":{"labels":{"team":"billing"}}}`)
		t.Patch(set.MAPI(), `{"spec":{"authoritativeAPI":"ClusterAPI","template":{"metadata":{"labels":{"team":"search"}}}}}`)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused: .*label team=billing")
	})

	c.SlowIt("keeps its zone, whatever its Machine's label says, and so does one that Cluster API launches", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1, func(s *mapiv1.MachineSet) { s.Spec.Template.Labels[corev1.LabelTopologyZone] = "elsewhere" })
		t.HandOver(f.CAPI, set.Whole()...)
		set.Scale(f.CAPI, 2)
		for _, member := range set.AwaitMembers(2) {
			t.Until(func(g Gomega) { g.Expect(member.Node().Labels).To(HaveKey(clusterv1.ClusterNameLabel)) })
			t.Expect(member.Node().Labels).To(HaveKeyWithValue(corev1.LabelTopologyZone, sandbox.Zone))
		}
	})

	c.SlowIt("that registers again names its Machine again", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		t.HandOver(f.CAPI, machine)
		machine.RegisterAgain()
		t.Until(func(g Gomega) { g.Expect(machine.Node().Annotations).To(HaveKey(machineAnnotation)) })
	})

	c.SlowIt("gets no evicting taint from its set's template until that is accepted", func(t *f.T) {
		const taint = `{"spec":{"template":{"spec":{"taints":[{"key":"gpu","effect":"NoExecute","propagation":"Always"}]}}}}`
		set, members := t.StartSet(f.CAPI, 1)
		t.Expect(t.Client.Patch(t.Ctx, set.CAPI(), f.MergePatch(taint))).To(MatchError(ContainSubstring("list evictions")))
		t.Patch(set.CAPI(), `{"metadata":{"annotations":{%q:"version, evictions"}}}`, keys.AcceptLossAnnotation)
		t.Patch(set.CAPI(), taint)
		t.Until(func(g Gomega) { g.Expect(members[0].Node().Spec.Taints).To(HaveLen(1)) })
	}, release.Taints)
}
