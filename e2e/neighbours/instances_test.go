package neighbours

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

func instanceCases(c *f.Cases) {
	c.It("gets the boot image that the machine-config operator writes to the mirror", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		t.HandOver(f.CAPI, set)
		current := *f.ProviderConfig(set.MAPI().Spec.Template.Spec).AMI.ID
		copied, err := ec2.NewFromConfig(sb.AWS).CopyImage(t.Ctx, &ec2.CopyImageInput{Name: &t.Name, SourceImageId: &current, SourceRegion: &sb.AWS.Region})
		t.Expect(err).NotTo(HaveOccurred())
		patch := fmt.Sprintf(`{"spec":{"template":{"spec":{"providerSpec":{"value":{"ami":{"id":%q}}}}}}}`, *copied.ImageId)

		t.Expect(t.Client.Patch(t.Ctx, set.MAPI(), f.MergePatch("%s", patch))).To(MatchError(ContainSubstring("this is a mirror")))
		as(t, sandbox.MachineConfigUser).Patch(set.MAPI(), "%s", patch)
		t.Until(func(g Gomega) { g.Expect(set.Template().Spec.Template.Spec.AMI.ID).To(Equal(copied.ImageId)) })
		set.Scale(f.CAPI, 1)
		set.AwaitMembers(1)
		t.Expect(sb.EC2.Instances(t.Name)[0].Launch.Params.Get("ImageId")).To(Equal(*copied.ImageId))
		t.Expect(f.ProviderConfig(set.MAPI().Spec.Template.Spec).AMI.ID).To(Equal(copied.ImageId))
		expectNoLostEdit(t)
	})

	c.SlowIt("gets a tag that the cluster is given later, with no edit to its set", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		t.HandOver(f.CAPI, set, members[0])
		before := set.CAPI().Spec.Template
		infrastructure := f.Get(t, "", keys.InfrastructureName, &configv1.Infrastructure{})
		tags := &infrastructure.Status.PlatformStatus.AWS.ResourceTags
		*tags = append(*tags, configv1.AWSResourceTag{Key: t.Name, Value: "yes"})
		t.Expect(t.Client.Status().Update(t.Ctx, infrastructure)).To(Succeed())
		set.Scale(f.CAPI, 2)
		for _, m := range set.AwaitMembers(2) {
			t.Until(func(g Gomega) {
				g.Expect(describe(g, t, m).Tags).To(ContainElement(HaveField("Key", HaveValue(Equal(t.Name)))))
			})
		}
		t.Expect(set.CAPI().Spec.Template).To(Equal(before))
	})

	c.SlowIt("with tags is not handed over in a cluster with volumes, until the loss of their tags is accepted", func(t *f.T) {
		defer t.AttachVolume(t.StartMachine(f.MAPI).Node())()
		obj := t.WorkerSet("-set", f.MAPI, 1)
		t.Configure(&obj.Spec.Template.Spec, func(c *mapiv1.AWSMachineProviderConfig) {
			c.Tags = append(c.Tags, mapiv1.TagSpecification{Name: "backup", Value: "none"})
		})
		t.Create(obj)
		set := t.Set(obj.Name)
		set.AwaitMembers(1)
		t.Request(f.CAPI, set.Whole()...)
		for _, p := range set.Whole() {
			t.AwaitCondition(p, mapi.HandoverCondition, "^False Refused: .*the tags backup .*list volumeTags")
		}
		t.Patch(set.MAPI(), `{"metadata":{"annotations":{%q:"volumeTags"}}}`, keys.AcceptLossAnnotation)
		t.AwaitSettled(f.CAPI, set.Whole()...)
	})

	c.SlowIt("is not handed over while CAPA would take a security group from it", func(t *f.T) {
		machine, aws := t.StartMachine(f.MAPI), ec2.NewFromConfig(sb.AWS)
		instance := describe(t, t, machine)
		extra, err := aws.CreateSecurityGroup(t.Ctx, &ec2.CreateSecurityGroupInput{GroupName: &t.Name, Description: &t.Name, VpcId: instance.VpcId})
		t.Expect(err).NotTo(HaveOccurred())
		groupsOf := func(i ec2types.Instance) []string {
			return lo.Map(i.NetworkInterfaces[0].Groups, func(g ec2types.GroupIdentifier, _ int) string { return *g.GroupId })
		}
		groups := append(groupsOf(instance), *extra.GroupId)
		t.Expect(aws.ModifyNetworkInterfaceAttribute(t.Ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: instance.NetworkInterfaces[0].NetworkInterfaceId, Groups: groups,
		})).NotTo(BeNil())

		t.Request(f.CAPI, machine)
		t.AwaitCondition(machine, mapi.HandoverCondition, "^False Refused: .*"+*extra.GroupId)
		f.Edit(t, machine.MAPI(), func(m *mapiv1.Machine) {
			t.Configure(&m.Spec, func(c *mapiv1.AWSMachineProviderConfig) {
				c.SecurityGroups = append(c.SecurityGroups, mapiv1.AWSResourceReference{ID: extra.GroupId})
			})
		})
		t.AwaitSettled(f.CAPI, machine)
		t.Stays(func(g Gomega) { g.Expect(groupsOf(describe(g, t, machine))).To(ConsistOf(groups)) })
	})
}

func describe(g Gomega, t *f.T, m f.Machine) ec2types.Instance {
	out, err := ec2.NewFromConfig(sb.AWS).DescribeInstances(t.Ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{*m.AWS().Spec.InstanceID}})
	g.Expect(err).NotTo(HaveOccurred())
	return out.Reservations[0].Instances[0]
}
