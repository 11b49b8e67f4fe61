package lifecycle

import (
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

var _ = f.SideBySide(&env, "A deletion", func(cases *f.Cases) {
	cases.It("waits for a disruption budget, while another drains past it", func(t *f.T) {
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
		t.Expect(freePod()).NotTo(Satisfy(f.Exists))
		t.Expect(heldPod()).To(And(Satisfy(f.Exists), HaveField("DeletionTimestamp", BeNil())))
		t.Expect(held.Node().Spec.Unschedulable).To(BeTrue())
		t.Expect(sb.EC2.Running(t.Name)).To(ConsistOf(HaveField("Name", held.Name)))

		node := held.Node().Name
		allow()
		t.AwaitGone(held)
		t.Expect(heldPod()).NotTo(Satisfy(f.Exists))
		t.Expect(sb.EC2.Running(t.Name)).To(BeEmpty())
		t.Eventually(func() *corev1.Node { return f.Get(t, "", node, &corev1.Node{}) }).ShouldNot(Satisfy(f.Exists))
	})

	cases.It("waits for each kind of hook until it is removed", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		t.Patch(machine.MAPI(), `{"spec": {"lifecycleHooks": {"preDrain": [{"name": "Quorum", "owner": "etcd"}], "preTerminate": [{"name": "Backup", "owner": "ops"}]}}}`)
		t.Delete(machine.MAPI())
		t.AwaitCondition(machine, mapiv1.MachineDrained, `^False HookPresent: .*Quorum \(owner etcd\)`)
		t.Consistently(machine.Node).Should(And(Satisfy(f.Exists), HaveField("Spec.Unschedulable", false)))

		t.Patch(machine.MAPI(), `{"spec": {"lifecycleHooks": {"preDrain": null}}}`)
		t.AwaitCondition(machine, mapiv1.MachineDrained, "^True")
		t.Expect(f.Condition(machine, mapiv1.MachineTerminable)).To(MatchRegexp(`^False HookPresent: .*Backup \(owner ops\)`))
		t.ExpectDeletionHeld(1)

		t.Patch(machine.MAPI(), `{"spec": {"lifecycleHooks": null}}`)
		t.AwaitGone(machine)
		t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 1, Terminated: 1}))
	})

	cases.It("terminates an instance that CAPA launched", func(t *f.T) {
		machine := t.StartMachine(f.CAPI)
		t.Expect(sb.EC2.Instances(t.Name)).To(ConsistOf(HaveField("Launch.AccessKey", sandbox.CAPAAccessKey)))
		t.HandOver(f.MAPI, machine)
		t.AwaitCondition(machine, mapiv1.InstanceExistsCondition, "^True")
		t.Consistently(machine.MAPI).Should(And(inPhase("Running"), HaveField("Annotations", HaveKey(keys.MetadataOptionsAnnotation))))

		t.Delete(machine.MAPI())
		t.AwaitGone(machine)
		t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 1, Terminated: 1}))
		t.Expect(sb.EC2.Calls(ec2proxy.Selector{Action: "TerminateInstances", Name: t.Name})).To(ConsistOf(HaveField("AccessKey", sandbox.MAPIAccessKey)))
	})

	cases.It("works on a Machine that failed when its instance was terminated from outside", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		id := sb.EC2.Instances(t.Name)[0].ID
		t.Expect(ec2.NewFromConfig(sb.AWS).TerminateInstances(t.Ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}})).Error().NotTo(HaveOccurred())
		t.Eventually(machine.MAPI).Should(And(inPhase("Failed"), HaveField("Status.ErrorMessage", HaveValue(ContainSubstring(id+" was terminated")))))

		t.Delete(machine.MAPI())
		t.AwaitGone(machine)
		t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 1, Terminated: 1}))
	})
}, f.NeedsSandbox)
