package conversion

import (
	"context"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

var _ = f.SideBySide(&env, "Defaults:", func(c *f.Cases) {
	c.It("adoption leaves IMDSv2 enforced on an instance whose spec never mentioned it", func(t *f.T) {
		// As an account's or an image's default would.
		sb.EC2.Inject(ec2proxy.Selector{Action: "RunInstances", Name: t.Name}, 1, func(call ec2proxy.Call, serve func() ec2proxy.Reply) ec2proxy.Reply {
			call.Params.Set("MetadataOptions.HttpTokens", "required")
			call.Params.Set("MetadataOptions.HttpPutResponseHopLimit", "2")
			return serve()
		})
		set, members := t.StartSet(f.MAPI, 1)
		t.AwaitWarning("^ConversionWarning.*metadataServiceOptions")
		t.HandOver(f.CAPI, set.Whole()...)
		t.Eventually(func() []ec2proxy.Call {
			return sb.EC2.Calls(ec2proxy.Selector{Name: t.Name, AccessKey: sandbox.CAPAAccessKey})
		}).ShouldNot(BeEmpty())
		t.Expect(members[0].AWS().Spec.InstanceMetadataOptions).To(And(
			HaveField("HTTPTokens", awsv1.HTTPTokensStateRequired), HaveField("HTTPPutResponseHopLimit", BeEquivalentTo(2))))
		t.Stays(func(g Gomega) {
			g.Expect(sb.EC2.Calls(ec2proxy.Selector{Name: t.Name, Action: "ModifyInstanceMetadataOptions"})).To(BeEmpty())
		})
	})

	c.It("a default that a newer CAPA might add is not drift", func(t *f.T) {
		defer t.InstallWebhook("awsmachines", "true", admission.WithDefaulter[*awsv1.AWSMachine](sandbox.Scheme, defaultTenancy{}))()
		machine := t.StartMachine(f.MAPI)
		t.AwaitQuiet()
		stored := machine.AWS()
		t.Expect(stored.Spec.Tenancy).To(Equal("default"))
		f.Edit(t, machine.MAPI(), func(machine *mapiv1.Machine) {
			t.Configure(&machine.Spec, func(config *mapiv1.AWSMachineProviderConfig) {
				config.Tags = append(config.Tags, mapiv1.TagSpecification{Name: "team", Value: "blue"})
			})
		})
		t.Until(func(g Gomega) { g.Expect(machine.AWS().Spec.AdditionalTags).To(HaveKey("team")) })
		t.AwaitQuiet()
		t.Expect(machine.AWS().UID).To(Equal(stored.UID))

		// An immutable field has the AWSMachine replaced, which must not make an edit of the default either.
		f.Edit(t, machine.MAPI(), func(machine *mapiv1.Machine) {
			t.Configure(&machine.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.InstanceType = "m6i.2xlarge" })
		})
		t.Until(func(g Gomega) { g.Expect(machine.AWS().Spec.InstanceType).To(Equal("m6i.2xlarge")) })
		t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
	})
}, f.NeedsSandbox)

type defaultTenancy struct{}

func (defaultTenancy) Default(_ context.Context, machine *awsv1.AWSMachine) error {
	machine.Spec.Tenancy = "default"
	return nil
}
