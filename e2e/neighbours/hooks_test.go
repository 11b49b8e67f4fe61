package neighbours

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
)

func hookCases(c *f.Cases) {
	for _, side := range f.BothSides {
		for _, deleted := range f.BothSides {
			c.SlowIt(fmt.Sprintf("holds and releases a Machine under %s whose %s copy is deleted", side, deleted), func(t *f.T) {
				owner, machine := as(t, sandbox.HookOwnerUser), t.StartMachine(f.MAPI)
				if side == f.CAPI {
					t.HandOver(f.CAPI, machine)
				}
				pod, release := machine.RunPod()
				release()
				hooks := []mapiv1.LifecycleHook{{Name: "backup", Owner: "backup-operator"}}
				update(owner, machine.MAPI(), func(m *mapiv1.Machine) {
					m.Spec.LifecycleHooks = mapiv1.LifecycleHooks{PreDrain: hooks, PreTerminate: hooks}
				})
				if deleted == f.CAPI && side == f.CAPI {
					// Nothing can hold a deletion that Cluster API has seen before the hook.
					t.Until(func(g Gomega) { g.Expect(machine.CAPI().Annotations).To(ContainElement("backup-operator")) })
				}
				t.Delete(machine.On(deleted))

				t.Until(func(g Gomega) { g.Expect(machine.MAPI().DeletionTimestamp).NotTo(BeNil()) })
				t.AwaitCondition(machine, mapiv1.MachineDrainable, "^False HookPresent")
				t.Stays(func(g Gomega) { g.Expect(f.Exists(pod())).To(BeTrue()) })

				update(owner, machine.MAPI(), func(m *mapiv1.Machine) { m.Spec.LifecycleHooks.PreDrain = nil })
				t.AwaitCondition(machine, mapiv1.MachineDrained, "^True")
				t.Expect(f.Exists(pod())).To(BeFalse())
				t.ExpectDeletionHeld(1)

				update(owner, machine.MAPI(), func(m *mapiv1.Machine) { m.Spec.LifecycleHooks.PreTerminate = nil })
				t.AwaitGone(machine)
				t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 1, Terminated: 1}))
				expectNoLostEdit(t)
			})
		}
	}

	c.It("releases its own hook from a deleting Machine that has since got another, which Machine API's webhook keeps off the mirror", func(t *f.T) {
		const late = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/late"
		owner, machine := as(t, sandbox.HookOwnerUser), t.StartMachine(f.MAPI)
		t.Patch(machine.MAPI(), `{"spec":{"lifecycleHooks":{"preTerminate":[{"name":"backup","owner":"backup-operator"}]}}}`)
		t.HandOver(f.CAPI, machine)
		t.Delete(machine.CAPI())
		t.Until(func(g Gomega) { g.Expect(machine.MAPI().DeletionTimestamp).NotTo(BeNil()) })
		t.Expect(t.Client.Patch(t.Ctx, machine.MAPI(), f.MergePatch(`{"spec":{"lifecycleHooks":{"preDrain":[{"name":"more","owner":"e2e"}]}}}`))).
			To(MatchError(ContainSubstring("admission webhook")))

		t.Patch(machine.CAPI(), `{"metadata":{"annotations":{%q:"e2e"},"labels":{"with":"it"}}}`, late)
		t.Until(func(g Gomega) { g.Expect(machine.MAPI().Labels).To(HaveKey("with")) })
		update(owner, machine.MAPI(), func(m *mapiv1.Machine) { m.Spec.LifecycleHooks.PreTerminate = nil })
		t.Until(func(g Gomega) { g.Expect(machine.CAPI().Annotations).NotTo(ContainElement("backup-operator")) })
		t.ExpectDeletionHeld(1)
		t.Expect(f.Condition(machine, mapi.SynchronizedCondition)).NotTo(HavePrefix("False"))
		t.Patch(machine.CAPI(), `{"metadata":{"annotations":{%q:null}}}`, late)
		t.AwaitGone(machine)
		expectNoLostEdit(t)
	})

	c.It("releases a member from a hook that is in its moved set's template", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1, func(s *mapiv1.MachineSet) {
			s.Spec.Template.Spec.LifecycleHooks.PreDrain = []mapiv1.LifecycleHook{{Name: "backup", Owner: "backup-operator"}}
		})
		t.HandOver(f.CAPI, set.Whole()...)
		set.Scale(f.CAPI, 0)
		t.Until(func(g Gomega) { g.Expect(members[0].MAPI().DeletionTimestamp).NotTo(BeNil()) })
		t.ExpectDeletionHeld(1)
		update(as(t, sandbox.HookOwnerUser), members[0].MAPI(), func(m *mapiv1.Machine) { m.Spec.LifecycleHooks.PreDrain = nil })
		t.AwaitGone(members[0])
	})
}
