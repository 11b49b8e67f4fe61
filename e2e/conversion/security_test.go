package conversion

import (
	"context"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// tokensOfNewMember moves a set whose template says nothing of IMDSv2, and returns what CAPA then launches with.
func tokensOfNewMember(t *f.T, replicas int32, change func(*mapiv1.AWSMachineProviderConfig)) ec2types.HttpTokensState {
	set, _ := t.StartSet(f.MAPI, replicas, func(s *mapiv1.MachineSet) { t.Configure(&s.Spec.Template.Spec, change) })
	t.HandOver(f.CAPI, set)
	set.Scale(f.CAPI, int(replicas)+1)
	set.AwaitMembers(int(replicas) + 1)
	born := sb.EC2.Instances(t.Name)[replicas]
	t.Expect(born.Launch.AccessKey).To(Equal(sandbox.CAPAAccessKey))
	t.Expect(born.Launch.Params.Get("NetworkInterface.1.SecurityGroupId.1")).To(Equal(sb.Account.SecurityGroup), "the group that its filter finds")
	t.HandOver(f.MAPI, set, t.Machine(born.Name))
	t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
	t.Expect(f.ProviderConfig(t.Machine(born.Name).MAPI().Spec).SecurityGroups).To(HaveLen(len(f.ProviderConfig(set.MAPI().Spec.Template.Spec).SecurityGroups)))
	return describeInstance(t, born.Name).MetadataOptions.HttpTokens
}

func asItIs(*mapiv1.AWSMachineProviderConfig) {}

var _ = f.SideBySide(&env, "CAPA launches into the set's own security groups, and with", func(c *f.Cases) {
	strictImage := func(t *f.T) *string {
		image, err := ec2.NewFromConfig(sb.AWS).RegisterImage(t.Ctx, &ec2.RegisterImageInput{Name: &t.Name, RootDeviceName: new("/dev/sda1"), ImdsSupport: ec2types.ImdsSupportValuesV20})
		t.Expect(err).NotTo(HaveOccurred())
		return image.ImageId
	}
	c.It("IMDSv2 if the image requires it", func(t *f.T) {
		t.Expect(tokensOfNewMember(t, 0, func(c *mapiv1.AWSMachineProviderConfig) { c.AMI.ID = strictImage(t) })).To(Equal(ec2types.HttpTokensStateRequired))
	})
	c.SlowIt("IMDSv1 if the template asks for it", func(t *f.T) {
		t.Expect(tokensOfNewMember(t, 0, func(c *mapiv1.AWSMachineProviderConfig) {
			c.AMI.ID, c.MetadataServiceOptions.Authentication = strictImage(t), mapiv1.MetadataServiceAuthenticationOptional
		})).To(Equal(ec2types.HttpTokensStateOptional))
	})
	c.SlowIt("IMDSv1 if nothing requires more", func(t *f.T) { t.Expect(tokensOfNewMember(t, 1, asItIs)).To(Equal(ec2types.HttpTokensStateOptional)) })
}, f.NeedsSandbox)

var _ = Describe("In an account that requires IMDSv2, CAPA's instance requires it", f.NeedsSandbox, f.Slow, func() {
	var t *f.T
	BeforeEach(func(ctx SpecContext) {
		setDefault := func(ctx context.Context, tokens ec2types.MetadataDefaultHttpTokensState, hinted bool) {
			Expect(ec2.NewFromConfig(sb.AWS).ModifyInstanceMetadataDefaults(ctx, &ec2.ModifyInstanceMetadataDefaultsInput{HttpTokens: tokens})).NotTo(BeNil())
			Expect(sb.MAPIMachine.Restart(ctx)).To(Succeed()) // It would remember the old one for a minute.
			Eventually(func() bool { return strings.Contains(t.Anchor().Annotations[keys.HintsAnnotation], "account") }).Should(Equal(hinted))
		}
		t = f.New(env)
		DeferCleanup(func(ctx SpecContext) {
			sb.EC2.ClearFaults()
			setDefault(ctx, ec2types.MetadataDefaultHttpTokensStateNoPreference, false)
		})
		setDefault(ctx, ec2types.MetadataDefaultHttpTokensStateRequired, true)
	})

	It("though the set has had no instance", func() { Expect(tokensOfNewMember(t, 0, asItIs)).To(Equal(ec2types.HttpTokensStateRequired)) })

	It("though Machine API may not ask for that default, as on OpenShift", func(ctx SpecContext) {
		fault := sb.EC2.Fail(ec2proxy.Selector{Action: "GetInstanceMetadataDefaults"}, ec2proxy.Always, ec2proxy.Error(http.StatusForbidden, "UnauthorizedOperation", "No."))
		t.PastPolicies().Patch(t.Anchor(), `{"metadata":{"annotations":{%q:null}}}`, keys.HintsAnnotation)
		Expect(sb.MAPIMachine.Restart(ctx)).To(Succeed())
		Expect(tokensOfNewMember(t, 1, asItIs)).To(Equal(ec2types.HttpTokensStateRequired))
		Expect(fault.Hits()).NotTo(BeZero())
	})
})
