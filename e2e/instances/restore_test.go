package instances

import (
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// awaitRestored waits until the pair is in step under that side. Its synchronizedGeneration may be that of the backup.
func awaitRestored(t *f.T, side f.Side, p f.Pair) {
	t.Until(func(g Gomega) {
		g.Expect(f.Authority(p)).To(Equal(side), p.On(f.MAPI).GetName())
		g.Expect(f.Condition(p, mapi.SynchronizedCondition)).To(HavePrefix("True"))
		g.Expect(p.On(side).GetAnnotations()).NotTo(HaveKey(keys.MarkerAnnotation))
		g.Expect(p.On(mapi.Other(side)).GetAnnotations()[keys.MarkerAnnotation]).To(ContainSubstring(string(p.On(side).GetUID())))
	})
}

// activeSets start a set of one under Cluster API. Only the first selects by a label that names it.
var activeSets = map[string]func(*f.T) *clusterv1.MachineSet{
	"a mirrored set": func(t *f.T) *clusterv1.MachineSet {
		set, _ := t.StartSet(f.CAPI, 1)
		return set.CAPI()
	},
	"a set of Cluster API's own": func(t *f.T) *clusterv1.MachineSet {
		pool := poolSet(t)
		t.Patch(pool, `{"spec":{"replicas":1}}`)
		return pool
	},
}

// startOutsider returns a Machine under Machine API that was given a set's labels after its launch.
func startOutsider(t *f.T, set *clusterv1.MachineSet) f.Machine {
	obj := t.Worker("x", f.MAPI)
	t.Create(obj)
	outsider := t.Machine(obj.Name)
	t.Until(func(g Gomega) { f.Running(g, outsider) })
	for key, value := range set.Spec.Selector.MatchLabels {
		setLabel(t, outsider, key, value)
	}
	t.AwaitWarning("^NotAdopted: The ClusterAPI set " + set.Name)
	return outsider
}

var _ = f.SideBySide(&env, "Restoring", func(c *f.Cases) {
	for i, name := range slices.Sorted(maps.Keys(f.RestoreOrders)) {
		for j, side := range f.BothSides {
			withStatus := (i+j)%2 == 0
			it := lo.Ternary(name == "by name, as Velero", c.It, c.SlowIt)
			it(fmt.Sprintf("a set under %s with a member under each side, %s, with status: %t", side, name, withStatus), func(t *f.T) {
				set, members := t.StartSet(side, 2)
				t.HandOver(mapi.Other(side), members[1])
				t.AwaitQuiet()
				backup := t.BackUp()
				t.Lose(sb)
				t.Restore(backup, f.RestoreOrders[name], withStatus)
				awaitRestored(t, side, set)
				awaitRestored(t, side, members[0])
				awaitRestored(t, mapi.Other(side), members[1])
				t.ExpectEC2(2, 0)

				set.Scale(side, 3)
				t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 3}))
				t.ExpectEC2(3, 0)
			})
		}
	}

	for _, side := range f.BothSides {
		for _, order := range []string{"Machine API first", "Cluster API first"} {
			c.SlowIt(fmt.Sprintf("a set under %s whose request stood refused, %s, leaves that side in charge", side, order), func(t *f.T) {
				set, _ := t.StartSet(side, 1)
				if side == f.MAPI {
					native, infra := t.NativeMachine()
					native.Labels[mapi.SetLabel] = set.Name
					t.Create(infra, native)
				} else {
					t.Patch(set.CAPI(), `{"spec":{"template":{"spec":{"deletion":{"nodeDrainTimeoutSeconds":5}}}}}`)
					t.Create(t.Worker("x", f.MAPI))
				}
				t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
				t.Request(mapi.Other(side), set)
				t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused")
				t.AwaitQuiet()
				backup := t.BackUp()
				t.Lose(sb)
				t.Restore(backup, f.RestoreOrders[order], false)
				t.Until(func(g Gomega) {
					g.Expect(f.Authority(set)).To(Equal(side))
					g.Expect(f.Condition(set, mapi.HandoverCondition)).To(HavePrefix("False Refused"))
				})
				t.ExpectEC2(2, 0)
			})
		}
	}

	for _, order := range slices.Sorted(maps.Keys(f.RestoreOrders)) {
		c.SlowIt("a set that moved without its member, "+order, func(t *f.T) {
			set, members := t.StartSet(f.MAPI, 1)
			t.HandOver(f.CAPI, set)
			t.AwaitQuiet()
			backup := t.BackUp()
			t.Lose(sb)
			t.Restore(backup, f.RestoreOrders[order], false)
			awaitRestored(t, f.CAPI, set)
			awaitRestored(t, f.MAPI, members[0])
			t.ExpectEC2(1, 0)
		})

		for _, kind := range slices.Sorted(maps.Keys(activeSets)) {
			c.SlowIt(fmt.Sprintf("a Machine that %s selects but does not count, %s, keeps it out", kind, order), func(t *f.T) {
				outsider := startOutsider(t, activeSets[kind](t))
				t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
				t.AwaitQuiet()
				backup := t.BackUp()
				t.Lose(sb)
				parts := f.RestoreOrders[order]
				upToSets := slices.Index(parts, f.CAPISets) + 1
				t.Restore(backup, parts[:upToSets], false)
				// The set gets its chance to adopt before the rest is there.
				t.Eventually(t.Own).WithArguments(&clusterv1.MachineSetList{}).Should(ConsistOf(HaveField("Status.Replicas", HaveValue(BeNumerically(">", 0)))))
				t.Expect(outsider.CAPI().UID).NotTo(BeEmpty(), "the set has deleted the mirror")
				t.Expect(keys.SetOf(outsider.CAPI())).To(BeEmpty())
				t.Restore(backup, parts[upToSets:], false)
				awaitRestored(t, f.MAPI, outsider)
				t.ExpectEC2(2, 0)
				t.Expect(metav1.GetControllerOf(outsider.CAPI())).To(HaveValue(HaveField("Kind", "Cluster")))
			})
		}
	}

	c.It("an old manifest of a retired set or of its Machine is denied, and may come back as a mirror", func(t *f.T) {
		set, members := t.StartSet(f.CAPI, 1)
		old := members[0].MAPI()
		t.Delete(set.MAPI())
		t.Eventually(t.Own).WithArguments(&mapiv1.MachineSetList{}, &mapiv1.MachineList{}).Should(BeEmpty())

		const denial = "Cluster API runs a .* set spec.authoritativeAPI to ClusterAPI"
		t.Expect(t.Client.Create(t.Ctx, t.WorkerSet("", f.MAPI, 1))).To(MatchError(MatchRegexp(denial)))
		machine := &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: old.Name, Labels: old.Labels}, Spec: old.Spec}
		machine.Spec.AuthoritativeAPI = f.MAPI
		t.Expect(t.Client.Create(t.Ctx, machine)).To(MatchError(MatchRegexp(denial)))
		machine.Labels = nil
		t.Expect(t.Client.Create(t.Ctx, machine)).To(MatchError(MatchRegexp(denial)))

		t.Create(t.WorkerSet("", f.CAPI, 1))
		set.AwaitMembers(1)
		t.ExpectEC2(1, 0)
	})

	c.It("a copy of a mirror under a new name launches nothing until its marker is removed", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		obj := t.WorkerSet("x", f.CAPI, 1)
		obj.Annotations = set.MAPI().Annotations
		t.Create(obj)
		t.AwaitCondition(t.Set(obj.Name), mapi.SynchronizedCondition, "^False AuthorityMissing: .*remove its annotation")
		t.ExpectEC2(0, 0)
		t.Patch(obj, `{"metadata":{"annotations":{%q:null}}}`, keys.MarkerAnnotation)
		t.Set(obj.Name).AwaitMembers(1)
	})
}, f.NeedsSandbox)
