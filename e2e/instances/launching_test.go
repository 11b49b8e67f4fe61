package instances

import (
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

var _ = f.SideBySide(&env, "No second instance:", func(c *f.Cases) {
	c.It("sync does not write to an AWSMachine that CAPA is launching, and mapi-machine launches nothing for it", func(t *f.T) {
		launch := sb.EC2.HoldReply(ec2proxy.Selector{Action: "RunInstances", Name: t.Name})
		machine := t.Machine(t.Name)
		t.Create(t.Worker("", f.CAPI))
		t.Eventually(launch.Hits).Should(Equal(1))
		launching := machine.AWS().ResourceVersion
		t.Stays(func(g Gomega) { g.Expect(machine.AWS().ResourceVersion).To(Equal(launching)) })
		launch.Clear()
		t.Until(func(g Gomega) { f.Running(g, machine) })
		t.Expect(sb.EC2.Instances(t.Name)).To(ConsistOf(HaveField("Launch.AccessKey", sandbox.CAPAAccessKey)))
	})

	c.It("a launch under Machine API makes one mirror, which is not replaced when the instance comes", func(t *f.T) {
		launch := sb.EC2.HoldReply(ec2proxy.Selector{Action: "RunInstances", Name: t.Name})
		machine := t.Machine(t.Name)
		t.Create(t.Worker("", f.MAPI))
		t.Eventually(launch.Hits).Should(Equal(1))
		t.Stays(func(g Gomega) { g.Expect(f.Exists(machine.AWS())).To(BeFalse()) })
		launch.Clear()
		t.Until(func(g Gomega) {
			f.Running(g, machine)
			g.Expect(machine.AWS().Spec.InstanceID).NotTo(BeNil())
		})
		t.Expect(sb.Writes()).NotTo(ContainElement(And(HavePrefix("delete "), ContainSubstring("/awsmachines/"+t.Name))))
	})

	c.It("a copy of a mirror under another name is not taken for one", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		mirror, copied := set.CAPI(), t.Set(t.Name+"-copy")
		t.Create(&clusterv1.MachineSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: mirror.Namespace, Name: copied.Name, Annotations: mirror.Annotations}, Spec: mirror.Spec,
		})
		t.Stays(func(g Gomega) { g.Expect(f.Exists(copied.CAPI())).To(BeTrue()) })
		t.PastPolicies().Patch(copied.CAPI(), `{"metadata":{"annotations":null}}`)
	})
}, f.NeedsSandbox)
