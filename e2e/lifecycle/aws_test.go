package lifecycle

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

var _ = Describe("When EC2 is in trouble, mapi-machine", f.NeedsSandbox, f.Slow, func() {
	moveTo := func(t *f.T, zone string) func(*mapiv1.Machine) {
		return func(m *mapiv1.Machine) {
			t.Configure(&m.Spec, func(config *mapiv1.AWSMachineProviderConfig) {
				config.Placement.AvailabilityZone = zone
				config.Subnet = mapiv1.AWSResourceReference{Filters: []mapiv1.Filter{{Name: "availability-zone", Values: []string{zone}}}}
			})
		}
	}

	It("launches no second instance after a lost reply, a restart and a change of zone", func(ctx SpecContext) {
		t := f.New(env)
		hidden := sb.EC2.Hide(t.Name)
		lost := sb.EC2.LoseReply(ec2proxy.Selector{Action: "RunInstances", Name: t.Name}, ec2proxy.Always)
		t.Create(t.Worker("", f.MAPI))
		machine := t.Machine(t.Name)
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 1}))
		sb.MAPIMachine.Kill()
		lost.Clear()
		f.Edit(t, machine.MAPI(), moveTo(t, "us-east-1b"))
		Expect(sb.MAPIMachine.Start(ctx)).To(Succeed())
		t.AwaitCondition(machine, mapiv1.InstanceExistsCondition, "edited while a launch may have been under way")
		t.ExpectEC2(1, 0)
		hidden.Clear()
		t.Until(func(g Gomega) { f.Running(g, machine) })
		t.ExpectEC2(1, 0)
	})

	It("launches another instance type when the first has no capacity", func() {
		t := f.New(env)
		sb.EC2.Inject(ec2proxy.Selector{Action: "RunInstances", Name: t.Name}, ec2proxy.Always, func(call ec2proxy.Call, serve func() ec2proxy.Reply) ec2proxy.Reply {
			if call.Params.Get("InstanceType") == "c6i.large" {
				return serve()
			}
			return ec2proxy.Error(http.StatusInternalServerError, "InsufficientInstanceCapacity", "There is none.")
		})
		t.Create(t.Worker("", f.MAPI))
		machine := t.Machine(t.Name)
		t.AwaitCondition(machine, mapiv1.InstanceExistsCondition, "InsufficientInstanceCapacity")
		t.Patch(machine.MAPI(), `{"spec":{"providerSpec":{"value":{"instanceType":"c6i.large"}}}}`)
		t.Until(func(g Gomega) { f.Running(g, machine) })
		t.Expect(sb.EC2.Instances(t.Name)).To(HaveExactElements(HaveField("Launch.Params", HaveKeyWithValue("ClientToken", ConsistOf(HaveSuffix("-1"))))))
	})

	It("deletes Machines in healthy zones while one is impaired, and terminates in that one too", func() {
		t := f.New(env)
		elsewhere := t.Worker("-b", f.MAPI)
		moveTo(t, "us-east-1b")(elsewhere)
		t.Create(elsewhere)
		healthy, impaired := t.StartMachine(f.MAPI), t.Machine(elsewhere.Name)
		t.Until(func(g Gomega) { f.Running(g, impaired) })
		outage := sb.EC2.Impair("us-east-1b")
		t.Delete(healthy.MAPI())
		t.Delete(impaired.MAPI())
		t.AwaitGone(healthy)
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2, Terminated: 2}))
		t.Expect(f.Exists(impaired.MAPI())).To(BeTrue(), "it stays until EC2 confirms the termination")
		outage.Clear()
		t.AwaitGone(impaired)
	})
})
