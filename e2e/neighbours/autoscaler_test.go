package neighbours

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	listedLabels = keys.CapacityPrefix + "labels"
	cpu          = keys.CapacityPrefix + "cpu"
)

func autoscalerCases(c *f.Cases) {
	for _, setSide := range f.BothSides {
		for _, memberSide := range f.BothSides {
			c.SlowIt(fmt.Sprintf("scales a set under %s from zero, up, and down by a drained member under %s", setSide, memberSide), func(t *f.T) {
				autoscalers, err := f.Autoscalers(sb)
				t.Expect(err).NotTo(HaveOccurred())
				set, _ := t.StartSet(f.MAPI, 0, f.Autoscaled, func(s *mapiv1.MachineSet) { s.Spec.DeletePolicy = "Newest" })
				if setSide == f.CAPI {
					t.HandOver(f.CAPI, set)
				}
				t.Eventually(autoscalers[0].ScaleUp).WithArguments(t.Ctx, set.Name).Should(Succeed())
				oldest := set.AwaitMembers(1)[0]
				for i, autoscaler := range autoscalers {
					t.Eventually(autoscaler.ScaleUp).WithArguments(t.Ctx, set.Name).Should(Succeed())
					newest := other(set.AwaitMembers(2), oldest)
					if f.Authority(oldest) != memberSide {
						t.HandOver(memberSide, oldest)
					}
					t.Eventually(autoscaler.ScaleDown).WithArguments(t.Ctx, set.Name, oldest.Name).Should(Succeed())
					oldest = set.AwaitMembers(1)[0]
					t.Expect(oldest.Name).To(Equal(newest.Name), "with %s", autoscaler)
					t.Expect(t.EC2()).To(Equal(f.Tally{Launched: i + 2, Terminated: i + 1}), "with %s", autoscaler)
				}
				expectNoLostEdit(t)
			})
		}
	}

	c.SlowIt("can take a mark back, and then the set goes by its own policy", func(t *f.T) {
		autoscaler := as(t, sandbox.AutoscalerUser)
		set, members := t.StartSet(f.CAPI, 1, f.Autoscaled, func(s *mapiv1.MachineSet) { s.Spec.DeletePolicy = "Newest" })
		set.Scale(f.CAPI, 2)
		set.AwaitMembers(2)
		update(autoscaler, members[0].MAPI(), func(m *mapiv1.Machine) { m.Annotations[keys.MAPIDeleteMark] = "now" })
		t.Until(func(g Gomega) { g.Expect(members[0].CAPI().Annotations).To(HaveKey(keys.CAPIDeleteMark)) })
		update(autoscaler, members[0].MAPI(), func(m *mapiv1.Machine) { delete(m.Annotations, keys.MAPIDeleteMark) })
		autoscaler.Patch(set.MAPI(), `{"spec":{"replicas":1}}`)
		t.Expect(set.AwaitMembers(1)).To(ConsistOf(HaveField("Name", members[0].Name)))
		expectNoLostEdit(t)
	})

	c.It("can be given a moved set, learns what its Nodes offer, and can be taken away", func(t *f.T) {
		operator := as(t, sandbox.AutoscalerOperatorUser)
		set, _ := t.StartSet(f.MAPI, 0, func(s *mapiv1.MachineSet) {
			s.Spec.Template.Spec.Labels = map[string]string{"pool": "render"}
			s.Annotations = map[string]string{"machine.openshift.io/autoscaling-options-scaledownunneededtime": "5m"}
		})
		t.HandOver(f.CAPI, set)
		awaitListed := func(key string, value OmegaMatcher) {
			t.EventuallyWithOffset(1, func() string { return set.CAPI().Annotations[key] }).Should(value)
		}

		update(operator, set.MAPI(), f.Autoscaled)
		awaitListed(keys.CAPIMaxSize, Equal("9"))
		awaitListed(listedLabels, ContainSubstring("pool=render"))
		awaitListed("cluster.x-k8s.io/autoscaling-options-scaledownunneededtime", Equal("5m"))
		update(operator, set.MAPI(), func(s *mapiv1.MachineSet) { s.Annotations[keys.MAPIMaxSize] = "4" })
		awaitListed(keys.CAPIMaxSize, Equal("4"))

		larger := &awsv1.AWSMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: set.Name + "-own"}, Spec: set.Template().Spec}
		larger.Spec.Template.Spec.InstanceType = "m5.4xlarge"
		t.Create(larger)
		t.Patch(set.CAPI(), `{"spec":{"template":{"metadata":{"labels":{"pool":"batch"}},"spec":{"infrastructureRef":{"name":%q}}}}}`, larger.Name)
		awaitListed(cpu, Equal("16"))
		awaitListed(listedLabels, And(ContainSubstring("pool=batch"), Not(ContainSubstring("render"))))
		t.Until(func(g Gomega) {
			g.Expect(set.MAPI().Annotations).To(HaveKeyWithValue("machine.openshift.io/vCPU", "16"))
			g.Expect(set.MAPI().Spec.Template.Spec.Labels).To(HaveKeyWithValue("pool", "batch"))
		})

		update(operator, set.MAPI(), func(s *mapiv1.MachineSet) {
			s.Annotations = lo.OmitByKeys(s.Annotations, []string{keys.MAPIMinSize, keys.MAPIMaxSize, "autoscaling.openshift.io/machineautoscaler"})
		})
		awaitListed(keys.CAPIMaxSize, BeEmpty())
		t.AwaitSettled(f.CAPI, set)
		t.Stays(func(g Gomega) { g.Expect(set.MAPI().Annotations).NotTo(HaveKey(keys.MAPIMaxSize)) })
		expectNoLostEdit(t)
	})

	c.SlowIt("gets a set back whose request for ClusterAPI gets nowhere", func(t *f.T) {
		autoscalers, err := f.Autoscalers(sb)
		t.Expect(err).NotTo(HaveOccurred())
		set, _ := t.StartSet(f.MAPI, 0, f.Autoscaled)
		t.Patch(set.MAPI(), `{"spec":{"authoritativeAPI":"ClusterAPI","template":{"spec":{"providerSpec":{"value":{"deviceIndex":1}}}}}}`)
		t.AwaitWarning("^AutoscalingSuspended: .*oc handover cancel " + set.Name)
		t.Eventually(t.Warnings).WithTimeout(2 * handover.LongestSuspension).Should(ContainElement(MatchRegexp("^RequestWithdrawn: .*deviceIndex")))
		t.Expect(autoscalers[len(autoscalers)-1].ScaleUp(t.Ctx, set.Name)).To(Succeed())
	}, release.Taints)

	c.It("scales a set whose way back is refused", func(t *f.T) {
		autoscalers, err := f.Autoscalers(sb)
		t.Expect(err).NotTo(HaveOccurred())
		obj := t.WorkerSet("x", f.CAPI, 0)
		f.Autoscaled(obj)
		t.Create(obj)
		returning := t.Set(obj.Name)
		t.AwaitSettled(f.CAPI, returning)
		t.Patch(returning.CAPI(), `{"spec":{"template":{"spec":{"deletion":{"nodeDrainTimeoutSeconds":60}}}}}`)
		t.Request(f.MAPI, returning)
		t.AwaitCondition(returning, mapi.HandoverCondition, "^False Refused")
		returning.Scale(f.CAPI, 1)
		t.Until(func(g Gomega) { g.Expect(returning.Replicas()).To(HaveEach(BeEquivalentTo(1))) })
		t.Eventually(autoscalers[0].ScaleUp).WithArguments(t.Ctx, returning.Name).Should(Succeed())
		t.Until(func(g Gomega) {
			g.Expect(returning.Replicas()).To(HaveEach(BeEquivalentTo(2)))
			g.Expect(t.Own(&mapiv1.MachineList{})).To(And(HaveLen(2), HaveEach(HaveField("Status.NodeRef", Not(BeNil())))), "what a health check sees")
		})
		t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2}))
	})
}
