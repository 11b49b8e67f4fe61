package instances

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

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

func membershipCases(c *f.Cases) {
	for _, source := range f.BothSides {
		target := mapi.Other(source)
		c.SlowIt(fmt.Sprintf("a member that was relabelled under %s stays out of the set, whichever side has either", source), func(t *f.T) {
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

		c.SlowIt(fmt.Sprintf("a member that was relabelled under %s still goes with its set", source), func(t *f.T) {
			set, members := t.StartSet(source, 1)
			relabel(t, members[0])
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
			t.AwaitQuiet()
			t.Delete(set.On(source))
			t.AwaitGone(set, members[0])
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2, Terminated: 2}))
		})

		c.SlowIt(fmt.Sprintf("a set under %s keeps a member of the other side that has lost its owner", source), func(t *f.T) {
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
		setLabel(t, machine, f.PoolLabel, t.Name)
		mirror := machine.CAPI().UID
		pool := t.StartPool()
		t.AwaitWarning("^NotAdopted: The ClusterAPI set " + pool.Name)
		expectRefusal(t, f.CAPI, machine, "set "+pool.Name+" selects this Machine")
		t.ExpectEC2(1, 0)
		t.Expect(machine.CAPI().UID).To(Equal(mirror))

		t.Delete(pool)
		t.Eventually(t.Own).WithArguments(&clusterv1.MachineSetList{}).Should(BeEmpty())
		t.HandOver(f.CAPI, machine)
		t.Expect(metav1.GetControllerOf(machine.CAPI())).To(BeNil(), "in charge, it is a Machine like any other")
		t.Expect(machine.CAPI().Annotations).NotTo(HaveKey(keys.RecordAnnotation), "it would reach the Node")
	})

	c.SlowIt("a Machine that was kept out of a Cluster API set can still join one under Machine API", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1)
		outsider := t.StartOutsider(t.StartPool())
		t.Expect(outsider.MAPI().Annotations).To(HaveKeyWithValue(keys.RecordAnnotation, "v1/"+outsider.Name+"/"))
		t.Patch(set.Members()[0].MAPI(), `{"metadata":{"annotations":{"machine.openshift.io/delete-machine":"true"}}}`)
		setLabel(t, outsider, sandbox.SetLabel, set.Name)
		t.Until(func(g Gomega) {
			for _, side := range f.BothSides {
				g.Expect(membership.SetOf(outsider.On(side))).To(Equal(set.Name))
				g.Expect(outsider.On(side).GetAnnotations()).To(HaveKeyWithValue(keys.RecordAnnotation, "v1/"+outsider.Name+"/"+set.Name))
			}
			g.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 1}))
		})
	})

	c.SlowIt("a member that has left its set is on record as having none, and no other set gets hold of its mirror", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		orphan := members[0]
		t.Patch(orphan.MAPI(), `{"metadata":{"ownerReferences":null,"labels":{%q:"debug",%q:%q}}}`, sandbox.SetLabel, f.PoolLabel, t.Name)
		t.Until(func(g Gomega) {
			g.Expect(orphan.MAPI().Annotations).To(HaveKeyWithValue(keys.RecordAnnotation, "v1/"+orphan.Name+"/"))
			g.Expect(t.EC2().Launched).To(Equal(2))
		})
		t.StartPool()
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
		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused|^True")
		t.ExpectEC2(2, 0) // First the harm, which hack/mutations.sh looks for.
		expectRefusal(t, f.CAPI, set, "would also count Machine "+native.Name)
		t.ExpectEC2(2, 0)
	})

	c.SlowIt("a set is refused if Machine API would adopt a Machine, and moves once that has other labels", func(t *f.T) {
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

	c.SlowIt("a running Machine whose mirror is built late does not join an active set as its surplus", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 1)
		obj := t.Worker("x", f.MAPI)
		obj.Labels[sandbox.SetLabel] = set.Name
		t.Create(obj)
		stranger := t.Machine(obj.Name)
		t.Until(func(g Gomega) { f.Running(g, stranger) })
		first := stranger.CAPI()
		// Without its finalizers it is gone before sync can take that for a deletion to forward.
		t.Delete(first)
		t.Patch(first, `{"metadata":{"finalizers":null}}`)
		t.Until(func(g Gomega) {
			g.Expect(stranger.CAPI().UID).NotTo(Equal(first.UID))
			g.Expect(metav1.GetControllerOf(stranger.CAPI())).To(HaveValue(HaveField("Kind", "Cluster")))
			f.Running(g, stranger)
		})
		t.ExpectEC2(2, 0)
	})

	c.SlowIt("a set is refused if Machine API's selector misses a member", func(t *f.T) {
		set, members := t.StartSet(f.CAPI, 1, func(s *mapiv1.MachineSet) {
			s.Spec.Selector.MatchLabels[f.PoolLabel], s.Spec.Template.Labels[f.PoolLabel] = "a", "a"
		})
		t.Patch(set.CAPI(), `{"spec":{"selector":{"matchLabels":{%[1]q:null}},"template":{"metadata":{"labels":{%[1]q:null}}}}}`, f.PoolLabel)
		t.Until(func(g Gomega) { g.Expect(members[0].CAPI().Labels).NotTo(HaveKey(f.PoolLabel)) })
		t.Request(f.MAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused: ")
		t.ExpectEC2(1, 0)
	})

	c.SlowIt("two sets whose selectors overlap each keep their own members", func(t *f.T) {
		var sets []f.Set
		for _, suffix := range []string{"-a", "-b"} {
			obj := t.WorkerSet(suffix, f.MAPI, 1)
			obj.Spec.Selector.MatchLabels, obj.Spec.Template.Labels[f.PoolLabel] = map[string]string{f.PoolLabel: t.Name}, t.Name
			t.Create(obj)
			sets = append(sets, t.Set(obj.Name))
		}
		first, second := sets[0].AwaitMembers(1)[0], sets[1].AwaitMembers(1)[0]
		t.HandOver(f.CAPI, sets[0], second)
		t.HandOver(f.CAPI, sets[1], first)
		t.HandOver(f.MAPI, sets[0], sets[1], first, second)
		t.ExpectEC2(2, 0)
	})

	c.SlowIt("a failed member counts on both sides", func(t *f.T) {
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

	c.SlowIt("a member's own label or annotation is not given up for its template's", func(t *f.T) {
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
