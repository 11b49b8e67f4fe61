package e2e

import (
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// controlPlane is the only case that has a control-plane Machine, so it can tell the story from before there is one.
func controlPlane(t *f.T) {
	worker, master := t.StartMachine(f.MAPI), t.Machine(t.Name+"-master")
	t.Patch(worker.MAPI(), `{"spec":{"lifecycleHooks":{"preDrain":[{"name":"backup","owner":"e2e"}]}}}`)

	// Without it, a handover to ClusterAPI warns of what will be skipped.
	t.HandOver(f.CAPI, worker)
	t.AwaitWarning("^NoControlPlaneMachine.*drain")

	// It is mirrored, paused and labelled, also when a ControlPlaneMachineSet owns it.
	machine := t.Worker("-master", f.MAPI)
	machine.Labels[sandbox.RoleLabel], machine.Labels[sandbox.TypeLabel] = "master", "master"
	machine.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "machine.openshift.io/v1", Kind: "ControlPlaneMachineSet", Name: "cluster", UID: "cluster", Controller: new(true),
	}}
	t.Create(machine)
	t.Until(func(g Gomega) { f.Running(g, master) })
	t.Expect(master.CAPI().Labels).To(HaveKey(clusterv1.MachineControlPlaneLabel))

	// It is not handed over.
	t.Request(f.CAPI, master)
	t.AwaitCondition(master, mapi.HandoverCondition, "^False Refused.*control-plane")
	t.Request(f.MAPI, master)
	t.AwaitSettled(f.MAPI, master)

	// Its deleted mirror is rebuilt, not forwarded.
	old := master.CAPI()
	t.Delete(old)
	t.Until(func(g Gomega) {
		g.Expect(master.CAPI().UID).NotTo(Equal(old.UID))
		f.Running(g, master)
	})
	t.Expect(master.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning)))

	// It makes ClusterAPI honour a worker's preDrain hook, and then drain its Node.
	const hook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/backup"
	pod, release := worker.RunPod()
	release()
	t.Delete(worker.CAPI())
	t.Until(func(g Gomega) {
		g.Expect(worker.CAPI().Status.Conditions).To(ContainElement(HaveField("Reason", clusterv1.MachineDeletingWaitingForPreDrainHookReason)))
	})
	t.ExpectDeletionHeld(2)
	t.Expect(f.Exists(pod())).To(BeTrue())
	t.Expect(worker.Node().Spec.Unschedulable).To(BeFalse())

	t.Patch(worker.CAPI(), `{"metadata":{"annotations":{%q:null}}}`, hook)
	t.Until(func(g Gomega) { g.Expect(f.Exists(pod())).To(BeFalse()) })
	t.AwaitGone(worker)
	t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 1}))
}
