package e2e

import (
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
	"github.com/machine-handover/machine-handover/e2e/sandbox/ec2proxy"
	"github.com/machine-handover/machine-handover/internal/api/keys"
)

var _ = framework.SideBySide(&env, "Lifecycle: a deletion", func(cases *framework.Cases) {
	cases.It("waits for a disruption budget, while another drains past it", func(t *framework.T) {
		held, free := launchWorker(t, "-held", `{}`), launchWorker(t, "-free", `{}`)
		expectOneInstance(t, held)
		expectOneInstance(t, free)
		heldPod, allow := held.RunPod()
		freePod, allowFree := free.RunPod()
		allowFree()

		t.Delete(held.MAPI())
		t.AwaitCondition(held, mapiv1.MachineDrained,
			"^False DrainError: .*cannot evict pod default/"+held.Name+` \(The disruption budget `+held.Name+" needs 1 healthy pods")
		t.Delete(free.MAPI())
		t.AwaitGone(free)
		t.Expect(freePod()).NotTo(Satisfy(framework.Exists))
		t.Expect(heldPod()).To(And(Satisfy(framework.Exists), HaveField("DeletionTimestamp", BeNil())))
		t.Expect(held.Node().Spec.Unschedulable).To(BeTrue())
		t.Expect(sb.EC2.Running(t.Name)).To(ConsistOf(HaveField("Name", held.Name)))

		node := held.Node().Name
		allow()
		t.AwaitGone(held)
		t.Expect(heldPod()).NotTo(Satisfy(framework.Exists))
		t.Expect(sb.EC2.Running(t.Name)).To(BeEmpty())
		t.Eventually(func() *corev1.Node { return framework.Get(t, "", node, &corev1.Node{}) }).ShouldNot(Satisfy(framework.Exists))
	})

	cases.It("waits for each kind of hook until it is removed", func(t *framework.T) {
		machine := t.StartMachine(framework.MAPI)
		t.Patch(machine.MAPI(), `{"spec": {"lifecycleHooks": {"preDrain": [{"name": "Quorum", "owner": "etcd"}], "preTerminate": [{"name": "Backup", "owner": "ops"}]}}}`)
		t.Delete(machine.MAPI())
		t.AwaitCondition(machine, mapiv1.MachineDrained, `^False HookPresent: .*Quorum \(owner etcd\)`)
		t.Consistently(machine.Node).Should(And(Satisfy(framework.Exists), HaveField("Spec.Unschedulable", false)))

		t.Patch(machine.MAPI(), `{"spec": {"lifecycleHooks": {"preDrain": null}}}`)
		t.AwaitCondition(machine, mapiv1.MachineDrained, "^True")
		t.Expect(framework.Condition(machine, mapiv1.MachineTerminable)).To(MatchRegexp(`^False HookPresent: .*Backup \(owner ops\)`))
		t.ExpectDeletionHeld(1)

		t.Patch(machine.MAPI(), `{"spec": {"lifecycleHooks": null}}`)
		t.AwaitGone(machine)
		t.Expect(t.EC2()).To(Equal(framework.Tally{Launched: 1, Terminated: 1}))
	})

	cases.It("terminates an instance that CAPA launched", func(t *framework.T) {
		machine := t.StartMachine(framework.CAPI)
		t.Expect(sb.EC2.Instances(t.Name)).To(ConsistOf(HaveField("Launch.AccessKey", sandbox.CAPAAccessKey)))
		t.HandOver(framework.MAPI, machine)
		t.AwaitCondition(machine, mapiv1.InstanceExistsCondition, "^True")
		t.Consistently(machine.MAPI).Should(And(inPhase("Running"), HaveField("Annotations", HaveKey(keys.MetadataOptionsAnnotation))))

		t.Delete(machine.MAPI())
		t.AwaitGone(machine)
		t.Expect(t.EC2()).To(Equal(framework.Tally{Launched: 1, Terminated: 1}))
		t.Expect(sb.EC2.Calls(ec2proxy.Selector{Action: "TerminateInstances", Name: t.Name})).To(ConsistOf(HaveField("AccessKey", sandbox.MAPIAccessKey)))
	})

	cases.It("works on a Machine that failed when its instance was terminated from outside", func(t *framework.T) {
		machine := t.StartMachine(framework.MAPI)
		id := sb.EC2.Instances(t.Name)[0].ID
		t.Expect(ec2.NewFromConfig(sb.AWS).TerminateInstances(t.Ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}})).Error().NotTo(HaveOccurred())
		t.Eventually(machine.MAPI).Should(And(inPhase("Failed"), HaveField("Status.ErrorMessage", HaveValue(ContainSubstring(id+" was terminated")))))

		t.Delete(machine.MAPI())
		t.AwaitGone(machine)
		t.Expect(t.EC2()).To(Equal(framework.Tally{Launched: 1, Terminated: 1}))
	})
}, inSandbox)
