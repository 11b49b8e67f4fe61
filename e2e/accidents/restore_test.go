package accidents

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

const velerosOrder = "by name, as Velero"

var orders = slices.Sorted(maps.Keys(f.RestoreOrders))

// lose backs the test's objects up, and takes them away.
func lose(t *f.T) f.Backup {
	t.AwaitQuiet()
	backup := t.BackUp()
	t.Lose(sb)
	return backup
}

// awaitRestored waits until the pairs are in step under that side. Their synchronizedGeneration may be that of the backup.
func awaitRestored(t *f.T, side f.Side, pairs ...f.Pair) {
	t.Until(func(g Gomega) {
		for _, p := range pairs {
			g.Expect(f.Authority(p)).To(Equal(side), p.On(f.MAPI).GetName())
			g.Expect(f.Condition(p, mapi.SynchronizedCondition)).To(HavePrefix("True"))
			g.Expect(p.On(side).GetAnnotations()).NotTo(Or(HaveKey(keys.MarkerAnnotation), HaveKey(clusterv1.PausedAnnotation)))
			g.Expect(p.On(mapi.Other(side)).GetAnnotations()[keys.MarkerAnnotation]).To(ContainSubstring(string(p.On(side).GetUID())))
			g.Expect(append(p.CAPIParts(), p.On(f.MAPI))).NotTo(ContainElement(Satisfy(func(obj client.Object) bool { return role.Held(obj) })))
		}
	})
}

func oldestFirst(set *mapiv1.MachineSet) {
	set.Spec.DeletePolicy = string(mapiv1.OldestMachineSetDeletePolicy)
}

func restoreCases(c *f.Cases) {
	for i, order := range orders {
		for j, side := range f.BothSides {
			keeping := f.Keeping{Status: (i+j)%2 == 0, Owners: i%2 == 0}
			it := lo.Ternary(order == "sets first", c.It, c.SlowIt)
			it(fmt.Sprintf("a set under %s with a member under each side, %s, keeping %+v", side, order, keeping), func(t *f.T) {
				set, members := t.StartSet(side, 2, oldestFirst)
				t.HandOver(mapi.Other(side), members[1])
				t.Restore(lose(t), f.RestoreOrders[order], keeping)
				awaitRestored(t, side, set, members[0])
				awaitRestored(t, mapi.Other(side), members[1])
				t.ExpectEC2(2, 0)

				set.Scale(side, 3)
				t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 3}))
				t.ExpectEC2(3, 0)
			})
		}
	}

	for _, side := range f.BothSides {
		other := mapi.Other(side)
		c.SlowIt(fmt.Sprintf("a set under %s with a long name and an adopted member, whose members are under %s", side, other), func(t *f.T) {
			obj := t.WorkerSet("", f.MAPI, 0)
			obj.Name, obj.Spec.Replicas = t.Name+strings.Repeat("-and-more", 7), new(int32(2))
			pet := t.Worker("-pet", f.MAPI)
			pet.Labels[sandbox.SetLabel] = t.Name
			t.Create(pet, obj)
			set := t.Set(obj.Name)
			t.Eventually(set.Members).Should(HaveLen(1))
			members := append(set.Members(), t.Machine(pet.Name))
			t.Until(func(g Gomega) {
				f.Running(g, members[0])
				f.Running(g, members[1])
			})
			if side == f.CAPI {
				t.HandOver(f.CAPI, set)
			} else {
				t.HandOver(f.CAPI, members[0], members[1])
			}
			t.Restore(lose(t), f.RestoreOrders[velerosOrder], f.Keeping{})
			awaitRestored(t, side, set)
			awaitRestored(t, other, members[0], members[1])
			t.ExpectEC2(2, 0)
		})

		c.SlowIt(fmt.Sprintf("only the authorities of a set under %s with a member under each side", side), func(t *f.T) {
			set, members := t.StartSet(side, 2)
			t.HandOver(other, members[1])
			backup := lose(t)
			for part, objects := range backup {
				backup[part] = slices.DeleteFunc(objects, func(obj client.Object) bool { return role.Of(obj) == role.Mirror })
			}
			t.Restore(backup, f.RestoreOrders["sets first"], f.Keeping{})
			awaitRestored(t, other, members[1])
			if side == f.MAPI { // Only Machine API's sets are given a mirror.
				awaitRestored(t, side, set, members[0])
			}
			t.Until(func(g Gomega) { g.Expect(role.Held(set.On(side))).To(BeFalse()) })
			t.ExpectEC2(2, 0)
		})

		c.SlowIt(fmt.Sprintf("a set under %s says that it waits for its members, and launches the one that never comes", side), func(t *f.T) {
			set, members := t.StartSet(side, 2)
			backup := lose(t)
			for part, objects := range backup {
				backup[part] = slices.DeleteFunc(objects, func(obj client.Object) bool { return obj.GetName() == members[1].Name })
			}
			t.Restore(backup, f.RestoreOrders[velerosOrder], f.Keeping{})
			t.AwaitCondition(set, mapi.SynchronizedCondition, "^Unknown Held: .*until its 2 Machines are back")
			t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2}))
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 3}))
			awaitRestored(t, side, set, members[0])
			t.ExpectEC2(3, 0)
			t.Abandon(sb, members[1].Name)
		})

		for _, memberSide := range f.BothSides {
			it := lo.Ternary(side == memberSide, c.It, c.SlowIt)
			it(fmt.Sprintf("a Machine under %s that was replaced since does not displace a member of its set under %s", memberSide, side), func(t *f.T) {
				set, members := t.StartSet(side, 1, oldestFirst)
				if memberSide != side {
					t.HandOver(memberSide, members[0])
				}
				t.AwaitQuiet()
				backup := t.BackUp()
				t.Delete(members[0].On(memberSide))
				t.AwaitGone(members[0])
				successor := set.AwaitMembers(1)[0]
				t.Restore(backup, f.RestoreOrders[velerosOrder], f.Keeping{Owners: true})
				t.AwaitWarning("^Surplus: .*" + members[0].Name)
				t.Until(func(g Gomega) { g.Expect(role.Held(members[0].On(memberSide))).To(BeFalse()) })
				t.ExpectEC2(2, 1)
				t.Expect(membership.SetOf(successor.On(side))).To(Equal(set.Name))

				set.Scale(side, 2)
				t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 3, Terminated: 1}), "nor does it take a place that comes free")
			})
		}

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
				t.Request(other, set)
				t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused")
				t.Restore(lose(t), f.RestoreOrders[order], f.Keeping{})
				t.Until(func(g Gomega) {
					g.Expect(f.Authority(set)).To(Equal(side))
					g.Expect(f.Condition(set, mapi.HandoverCondition)).To(HavePrefix("False Refused"))
				})
				t.ExpectEC2(2, 0)
			})
		}

		c.SlowIt(fmt.Sprintf("two authorities, from before and after a handover, leaves the first in charge: %s", side), func(t *f.T) {
			set, _ := t.StartSet(f.MAPI, 1)
			t.AwaitQuiet()
			before := t.BackUp()
			t.HandOver(f.CAPI, set.Whole()...)
			set.Scale(f.CAPI, 2)
			set.AwaitMembers(2)
			backup := lose(t)
			backup[f.MAPIMachines], backup[f.MAPISets] = before[f.MAPIMachines], before[f.MAPISets]
			for _, part := range f.RestoreOrders[lo.Ternary(side == f.MAPI, "Machine API first", "Cluster API first")] {
				for _, saved := range backup[part] {
					t.Expect(client.IgnoreAlreadyExists(t.BringBack(saved, f.Keeping{}))).To(Or(Succeed(), deniedFor("both would act")))
				}
			}
			t.Until(func(g Gomega) {
				g.Expect(set.On(side)).To(And(Satisfy(f.Exists), HaveField("GetAnnotations()", Not(HaveKey(clusterv1.PausedAnnotation)))))
				g.Expect(role.Held(set.On(side))).To(BeFalse())
				g.Expect(!f.Exists(set.On(other)) || role.Of(set.On(other)) == role.Mirror).To(BeTrue())
			})
			t.ExpectEC2(2, 0)
		})
	}

	for _, order := range orders {
		for _, kind := range slices.Sorted(maps.Keys(activeSets)) {
			c.SlowIt(fmt.Sprintf("a Machine that %s selects but does not count, %s, keeps it out", kind, order), func(t *f.T) {
				outsider := t.StartOutsider(activeSets[kind](t))
				t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
				backup, parts := lose(t), f.RestoreOrders[order]
				upToCAPI := max(slices.Index(parts, f.CAPISets), slices.Index(parts, f.CAPIMachines)) + 1
				t.Restore(backup, parts[:upToCAPI], f.Keeping{})
				// The set gets its chance to adopt before the rest is there.
				t.Eventually(t.Own).WithArguments(&clusterv1.MachineSetList{}).Should(ConsistOf(HaveField("Status.Replicas", HaveValue(BeNumerically(">", 0)))))
				t.Expect(outsider.CAPI().UID).NotTo(BeEmpty(), "the set has deleted the mirror")
				t.Expect(membership.SetOf(outsider.CAPI())).To(BeEmpty())
				t.Restore(backup, parts[upToCAPI:], f.Keeping{})
				awaitRestored(t, f.MAPI, outsider)
				t.ExpectEC2(2, 0)
				t.Expect(metav1.GetControllerOf(outsider.CAPI())).To(HaveValue(HaveField("Kind", "Cluster")))
			})
		}
	}

	c.It("a backup from before a handover, over the retired set, changes nothing", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		t.AwaitQuiet()
		backup := t.BackUp()
		retire(t, set)
		before := t.AwaitQuiet()
		for _, way := range f.Ways {
			for _, part := range []f.Part{f.CAPIMachines, f.MAPIMachines, f.CAPISets, f.MAPISets} {
				t.Expect(t.Write(f.Exported(backup[part][0], false), way)).NotTo(Succeed(), "%s, %s", part, way)
			}
		}
		t.Expect(t.AwaitQuiet()).To(Equal(before))
		t.Expect(set.Members()).To(Equal(members))
	})
}

// activeSets start a set of one under Cluster API. Only the first selects by a label that names it.
var activeSets = map[string]func(*f.T) *clusterv1.MachineSet{
	"a mirrored set": func(t *f.T) *clusterv1.MachineSet {
		set, _ := t.StartSet(f.CAPI, 1)
		return set.CAPI()
	},
	"a set of Cluster API's own": func(t *f.T) *clusterv1.MachineSet {
		pool := t.StartPool()
		t.Patch(pool, `{"spec":{"replicas":1}}`)
		return pool
	},
}
