package instances

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
)

const poolLabel = "example.com/pool"

func setLabel(t *f.T, m f.Machine, key, value string) {
	t.Patch(m.On(f.Authority(m)), `{"metadata":{"labels":{%q:%q}}}`, key, value)
}

// relabel takes a member out of its set's selector. It waits for rest first: a Cluster API set
// applies its template's labels without a precondition, so a pass that is under way puts them back.
func relabel(t *f.T, member f.Machine) {
	t.AwaitQuiet()
	setLabel(t, member, sandbox.SetLabel, "debug")
}

// expectRefusal makes a request that must be refused, and withdraws it.
func expectRefusal(t *f.T, target f.Side, p f.Pair, pattern string) {
	t.Request(target, p)
	t.AwaitCondition(p, mapi.HandoverCondition, "^False Refused: .*"+pattern)
	t.Request(mapi.Other(target), p)
	t.AwaitSettled(mapi.Other(target), p)
}

// poolSet creates an empty Cluster API set without a counterpart, which selects by poolLabel alone.
func poolSet(t *f.T) *clusterv1.MachineSet {
	set, template := t.NativeSet(0)
	set.Name = t.Name + "-pool"
	set.Spec.Selector.MatchLabels = map[string]string{poolLabel: t.Name}
	set.Spec.Template.Labels[poolLabel] = t.Name
	t.Create(template, set)
	return set
}

func membershipCases(c *f.Cases) {
	for _, source := range f.BothSides {
		target := mapi.Other(source)
		c.It(fmt.Sprintf("a member that was relabelled under %s stays out of the set, whichever side has either", source), func(t *f.T) {
			set, members := t.StartSet(source, 1)
			kept := members[0]
			relabel(t, kept)
			t.Until(func(g Gomega) {
				g.Expect(set.Members()).To(HaveLen(2))
				for _, m := range set.Members() {
					f.Running(g, m)
				}
			})
			t.HandOver(target, set)
			t.ExpectEC2(2, 0)
			t.HandOver(target, kept)
			t.HandOver(source, set)
			t.ExpectEC2(2, 0)
			t.Expect(kept.CAPI().Labels).To(HaveKeyWithValue(sandbox.SetLabel, "debug"))
		})

		c.It(fmt.Sprintf("a member that was relabelled under %s still goes with its set", source), func(t *f.T) {
			set, members := t.StartSet(source, 1)
			relabel(t, members[0])
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
			t.AwaitQuiet()
			t.Delete(set.On(source))
			t.AwaitGone(set, members[0])
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2, Terminated: 2}))
		})

		c.It(fmt.Sprintf("a set under %s keeps a member of the other side that has lost its owner", source), func(t *f.T) {
			set, members := t.StartSet(source, 1)
			t.HandOver(target, members[0])
			t.Patch(members[0].On(target), `{"metadata":{"ownerReferences":null}}`)
			t.ExpectEC2(1, 0)
			t.HandOver(target, set)
			t.Until(func(g Gomega) { g.Expect(keys.OwningSet(members[0].On(target))).NotTo(BeNil()) })
			t.ExpectEC2(1, 0)
		})
	}

	c.It("a Cluster API set cannot adopt the mirror of a Machine without a set, which in turn cannot be handed to it", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		setLabel(t, machine, poolLabel, t.Name)
		mirror := machine.CAPI().UID
		pool := poolSet(t)
		t.AwaitWarning("^NotAdopted: The ClusterAPI set " + pool.Name)
		expectRefusal(t, f.CAPI, machine, "set "+pool.Name+" selects this Machine")
		t.ExpectEC2(1, 0)
		t.Expect(machine.CAPI().UID).To(Equal(mirror))

		t.Delete(pool)
		t.Eventually(t.Own).WithArguments(&clusterv1.MachineSetList{}).Should(BeEmpty())
		t.HandOver(f.CAPI, machine)
		t.Expect(metav1.GetControllerOf(machine.CAPI())).To(BeNil(), "in charge, it is a Machine like any other")
		for _, side := range f.BothSides {
			t.Expect(machine.On(side).GetAnnotations()).NotTo(HaveKey(keys.NotAdoptedAnnotation))
		}
	})

	c.It("a Machine that was kept out of a Cluster API set can still join one under Machine API", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1)
		outsider := startOutsider(t, poolSet(t))
		t.Expect(outsider.MAPI().Annotations).To(HaveKeyWithValue(keys.NotAdoptedAnnotation, "v1"))
		t.Patch(set.Members()[0].MAPI(), `{"metadata":{"annotations":{"machine.openshift.io/delete-machine":"true"}}}`)
		setLabel(t, outsider, sandbox.SetLabel, set.Name)
		t.Until(func(g Gomega) {
			for _, side := range f.BothSides {
				g.Expect(keys.SetOf(outsider.On(side))).To(Equal(set.Name))
				g.Expect(outsider.On(side).GetAnnotations()).NotTo(HaveKey(keys.NotAdoptedAnnotation))
			}
			g.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 1}))
		})
	})

	c.It("the deletion of a mirror that another set got hold of is not forwarded", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		orphan := members[0]
		t.Patch(orphan.MAPI(), `{"metadata":{"ownerReferences":null,"labels":{%q:"debug",%q:%q}}}`, sandbox.SetLabel, poolLabel, t.Name)
		t.Until(func(g Gomega) {
			g.Expect(metav1.GetControllerOf(orphan.CAPI())).To(BeNil())
			g.Expect(t.EC2().Launched).To(Equal(2))
		})
		poolSet(t)
		t.Until(func(g Gomega) {
			g.Expect(metav1.GetControllerOf(orphan.CAPI())).To(HaveValue(HaveField("Kind", "Cluster")))
			f.Running(g, orphan)
		})
		t.ExpectEC2(2, 0)
		t.AwaitSettled(f.MAPI, set)
	})

	c.It("a set is refused if Cluster API would adopt a Machine that only it has", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1)
		native, infra := t.NativeMachine()
		native.Labels[sandbox.SetLabel] = set.Name
		t.Create(infra, native)
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
		expectRefusal(t, f.CAPI, set, "would also count Machine "+native.Name)
		t.ExpectEC2(2, 0)
	})

	c.It("a set is refused if Machine API would adopt a Machine, and moves once that has other labels", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 1)
		obj := t.Worker("x", f.MAPI)
		obj.Labels[sandbox.SetLabel] = set.Name
		t.Create(obj)
		stranger := t.Machine(obj.Name)
		t.Until(func(g Gomega) { f.Running(g, stranger) })
		t.Request(f.MAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused: .*would also count Machine "+obj.Name)
		setLabel(t, stranger, sandbox.SetLabel, "other")
		t.AwaitSettled(f.MAPI, set)
		t.ExpectEC2(2, 0)
	})

	c.It("a running Machine whose mirror is built late does not join an active set as its surplus", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 1)
		obj := t.Worker("x", f.MAPI)
		obj.Labels[sandbox.SetLabel] = set.Name
		t.Create(obj)
		stranger := t.Machine(obj.Name)
		t.Until(func(g Gomega) { f.Running(g, stranger) })
		first := stranger.CAPI()
		t.Delete(first)
		t.Until(func(g Gomega) {
			g.Expect(stranger.CAPI().UID).NotTo(Equal(first.UID))
			g.Expect(metav1.GetControllerOf(stranger.CAPI())).To(HaveValue(HaveField("Kind", "Cluster")))
			f.Running(g, stranger)
		})
		t.ExpectEC2(2, 0)
	})

	c.It("a set is refused if Machine API's selector misses a member", func(t *f.T) {
		set, members := t.StartSet(f.CAPI, 1, func(s *mapiv1.MachineSet) {
			s.Spec.Selector.MatchLabels[poolLabel], s.Spec.Template.Labels[poolLabel] = "a", "a"
		})
		t.Patch(set.CAPI(), `{"spec":{"selector":{"matchLabels":{%[1]q:null}},"template":{"metadata":{"labels":{%[1]q:null}}}}}`, poolLabel)
		t.Until(func(g Gomega) { g.Expect(members[0].CAPI().Labels).NotTo(HaveKey(poolLabel)) })
		t.Request(f.MAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused: ")
		t.ExpectEC2(1, 0)
	})

	c.It("two sets whose selectors overlap each keep their own members", func(t *f.T) {
		var sets []f.Set
		for _, suffix := range []string{"-a", "-b"} {
			obj := t.WorkerSet(suffix, f.MAPI, 1)
			obj.Spec.Selector.MatchLabels, obj.Spec.Template.Labels[poolLabel] = map[string]string{poolLabel: t.Name}, t.Name
			t.Create(obj)
			sets = append(sets, t.Set(obj.Name))
		}
		first, second := sets[0].AwaitMembers(1)[0], sets[1].AwaitMembers(1)[0]
		t.HandOver(f.CAPI, sets[0], second)
		t.HandOver(f.CAPI, sets[1], first)
		t.HandOver(f.MAPI, sets[0], sets[1], first, second)
		t.ExpectEC2(2, 0)
	})

	c.It("a failed member counts on both sides", func(t *f.T) {
		obj := t.WorkerSet("", f.MAPI, 1)
		t.Configure(&obj.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.AMI.ID = new("ami-00000000000000000") })
		t.Create(obj)
		set := t.Set(obj.Name)
		t.Until(func(g Gomega) {
			g.Expect(set.Members()).To(HaveLen(1))
			g.Expect(set.Members()[0].MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseFailed)))
		})
		for _, side := range []f.Side{f.CAPI, f.MAPI} {
			t.HandOver(side, set)
			t.Stays(func(g Gomega) { g.Expect(set.Members()).To(HaveLen(1)) })
		}
	})

	c.It("a member's own label or annotation is not given up for its template's", func(t *f.T) {
		const tier = "example.com/tier"
		set, members := t.StartSet(f.MAPI, 2, func(s *mapiv1.MachineSet) {
			s.Spec.Template.Spec.Labels, s.Spec.Template.Spec.Annotations = map[string]string{tier: "bronze"}, map[string]string{tier: "bronze"}
		})
		t.Patch(members[0].MAPI(), `{"spec":{"metadata":{"labels":{%q:"gold"}}}}`, tier)
		t.Patch(members[1].MAPI(), `{"spec":{"metadata":{"annotations":{%q:"silver"}}}}`, tier)
		t.HandOver(f.CAPI, members[0])
		expectRefusal(t, f.CAPI, set, `label example.com/tier .* from "gold" to "bronze"`)
		t.HandOver(f.MAPI, members[0])
		t.HandOver(f.CAPI, set)
		expectRefusal(t, f.CAPI, members[0], `label example.com/tier .* from "gold" to "bronze"`)
		expectRefusal(t, f.CAPI, members[1], `annotation example.com/tier .* from "silver" to "bronze"`)
		t.Expect(members[0].Node().Labels).To(HaveKeyWithValue(tier, "gold"))
	})
}
