package neighbours

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	infraRole         = clusterv1.NodeRoleLabelPrefix + "/infra"
	machineAnnotation = "machine.openshift.io/machine"
)

func nodeCases(c *f.Cases) {
	c.It("gains no role and loses nothing, there and back and there again", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1, func(s *mapiv1.MachineSet) {
			s.Spec.Template.Labels[sandbox.RoleLabel], s.Spec.Template.Labels[infraRole] = "infra", ""
			s.Spec.Template.Spec.Labels = map[string]string{"team": "red"}
		})
		member := members[0]
		before := member.Node()
		for _, side := range []f.Side{f.CAPI, f.MAPI, f.CAPI} {
			t.HandOver(side, set, member)
			t.Stays(func(g Gomega) {
				node := member.Node()
				g.Expect(node.Labels).NotTo(HaveKey(infraRole))
				g.Expect(lo.PickByKeys(node.Labels, lo.Keys(before.Labels))).To(Equal(before.Labels))
				g.Expect(lo.PickByKeys(node.Annotations, lo.Keys(before.Annotations))).To(Equal(before.Annotations))
				g.Expect(node.Spec.Taints).To(BeEmpty())
			})
			if side == f.MAPI {
				// Machine API leaves a label on the Node, so a later handover must too.
				t.Patch(set.MAPI(), `{"spec":{"template":{"spec":{"metadata":{"labels":{"team":null}}}}}}`)
				t.Patch(member.MAPI(), `{"spec":{"metadata":{"labels":{"team":null}}}}`)
			}
		}
	})

	c.SlowIt("is not handed over if its set's template would give it a role", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		t.Patch(set.MAPI(), `{"spec":{"template":{"spec":{"metadata":{"labels":{%q:""}}}}}}`, infraRole)
		t.HandOver(f.CAPI, set)
		t.Request(f.CAPI, members[0])
		t.AwaitCondition(members[0], mapi.HandoverCondition, "^False Refused: .*would get the role infra")
	})

	c.SlowIt("that Cluster API launches has what Machine API would have given it", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1, func(s *mapiv1.MachineSet) {
			s.Spec.Template.Spec.Labels, s.Spec.Template.Spec.Annotations = map[string]string{infraRole: ""}, map[string]string{"note": "yes"}
			t.Configure(&s.Spec.Template.Spec, func(c *mapiv1.AWSMachineProviderConfig) { c.SpotMarketOptions = &mapiv1.SpotMarketOptions{} })
		})
		t.HandOver(f.CAPI, set)
		set.Scale(f.CAPI, 2)
		born := other(set.AwaitMembers(2), members[0])
		t.Until(func(g Gomega) {
			g.Expect(born.Node().Labels).To(And(HaveKey(infraRole), HaveKey(keys.SpotLabel)))
			g.Expect(born.Node().Annotations).To(And(HaveKey("note"), HaveKeyWithValue(machineAnnotation, sandbox.MAPINamespace+"/"+born.Name)))
			g.Expect(born.MAPI().Labels).To(HaveKey(keys.SpotLabel))
		})
	})

	c.SlowIt("keeps its termination handler when the spot label leaves its set's template", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1, func(s *mapiv1.MachineSet) {
			s.Spec.Template.Spec.Labels = map[string]string{"team": "red"}
			t.Configure(&s.Spec.Template.Spec, func(c *mapiv1.AWSMachineProviderConfig) { c.SpotMarketOptions = &mapiv1.SpotMarketOptions{} })
		})
		t.HandOver(f.CAPI, set, members[0])
		set.Scale(f.CAPI, 2)
		members = set.AwaitMembers(2)
		t.Patch(set.CAPI(), `{"spec":{"template":{"metadata":{"labels":{"team":null,%q:null}}}}}`, keys.SpotLabel)
		t.Until(func(g Gomega) {
			for _, member := range members {
				g.Expect(member.Node().Labels).To(And(Not(HaveKey("team")), HaveKey(keys.SpotLabel)), member.Name)
			}
		})
	})

	leavesWithTheTemplate := func(add func(*mapiv1.MachineSpec), removal string, has func(f.Machine) bool) func(*f.T) {
		return func(t *f.T) {
			set, members := t.StartSet(f.MAPI, 1, func(s *mapiv1.MachineSet) { add(&s.Spec.Template.Spec) })
			t.HandOver(f.CAPI, set, members[0])
			t.Until(func(g Gomega) { // Cluster API takes off a Node only what it has listed there.
				g.Expect(members[0].Node().Annotations[clusterv1.LabelsFromMachineAnnotation]).NotTo(BeEmpty())
			})
			t.Expect(has(members[0])).To(BeTrue())
			t.Patch(set.CAPI(), `{"spec":{"template":%s}}`, removal)
			t.Until(func(g Gomega) { g.Expect(has(members[0])).To(BeFalse()) })
		}
	}
	c.SlowIt("loses a label that leaves the template under Cluster API", leavesWithTheTemplate(
		func(spec *mapiv1.MachineSpec) { spec.Labels = map[string]string{"team": "red"} },
		`{"metadata":{"labels":{"team":null}}}`,
		func(m f.Machine) bool { return m.Node().Labels["team"] != "" }))
	c.SlowIt("loses a taint that leaves the template under Cluster API", leavesWithTheTemplate(
		func(spec *mapiv1.MachineSpec) {
			spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		},
		`{"spec":{"taints":null}}`,
		func(m f.Machine) bool { return len(m.Node().Spec.Taints) > 0 }), release.Taints)
	c.SlowIt("is freed of a hook that leaves the template under Cluster API", leavesWithTheTemplate(
		func(spec *mapiv1.MachineSpec) {
			spec.LifecycleHooks.PreDrain = []mapiv1.LifecycleHook{{Name: "backup", Owner: "e2e"}}
		},
		fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, clusterv1.PreDrainDeleteHookAnnotationPrefix+"/backup"),
		func(m f.Machine) bool { return len(m.MAPI().Spec.LifecycleHooks.PreDrain) > 0 }))
}
