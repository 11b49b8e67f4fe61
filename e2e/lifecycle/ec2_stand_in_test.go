package lifecycle

import (
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// Other specs would pass for the wrong reason if the proxy did not do what it says.
var _ = Describe("The sandbox's EC2", f.NeedsSandbox, func() {
	var (
		api    *ec2.Client
		name   string
		launch *ec2.RunInstancesInput
	)
	BeforeEach(func() {
		api, name = ec2.NewFromConfig(sb.AWS, func(o *ec2.Options) { o.RetryMaxAttempts = 1 }), f.Name("ec2")
		launch = &ec2.RunInstancesInput{
			ImageId: &sb.Account.AMI, InstanceType: ec2types.InstanceTypeM5Large, MinCount: new(int32(1)), MaxCount: new(int32(1)), ClientToken: &name,
			TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeInstance, Tags: []ec2types.Tag{{Key: new("Name"), Value: &name}}}},
		}
		DeferCleanup(func(ctx SpecContext) {
			for _, instance := range sb.EC2.Running(name) {
				Expect(api.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{instance.ID}})).Error().NotTo(HaveOccurred())
			}
		})
	})

	It("launches once for a ClientToken, through throttling and a lost reply", func(ctx SpecContext) {
		launches := ec2proxy.Selector{Action: "RunInstances", Name: name}
		sb.EC2.Throttle(launches, 1)
		sb.EC2.LoseReply(launches, 1)
		Expect(api.RunInstances(ctx, launch)).Error().To(MatchError(ContainSubstring("RequestLimitExceeded")))
		Expect(sb.EC2.Instances(name)).To(BeEmpty())
		Expect(api.RunInstances(ctx, launch)).Error().To(HaveOccurred())
		Expect(sb.EC2.Instances(name)).To(HaveLen(1))
		Expect(api.RunInstances(ctx, launch)).To(HaveField("Instances", ConsistOf(HaveField("InstanceId", HaveValue(Equal(sb.EC2.Instances(name)[0].ID))))))

		launch.InstanceType = ec2types.InstanceTypeM5Xlarge
		Expect(api.RunInstances(ctx, launch)).Error().To(MatchError(ContainSubstring("IdempotentParameterMismatch")))
		Expect(sb.EC2.Instances(name)).To(HaveLen(1))
		Expect(sb.EC2.Calls(launches)).To(HaveLen(4))
	})

	It("hides a new instance from filters, and from calls that name it", func(ctx SpecContext) {
		hidden := sb.EC2.Hide(name)
		Expect(api.RunInstances(ctx, launch)).Error().NotTo(HaveOccurred())
		byID := &ec2.DescribeInstancesInput{InstanceIds: []string{sb.EC2.Instances(name)[0].ID}}
		byToken := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: new("client-token"), Values: []string{name}}}}
		Expect(api.DescribeInstances(ctx, byID)).Error().To(MatchError(ContainSubstring("InvalidInstanceID.NotFound")))
		Expect(api.DescribeInstances(ctx, byToken)).To(HaveField("Reservations", BeEmpty()))
		hidden.Clear()
		Expect(api.DescribeInstances(ctx, byID)).To(HaveField("Reservations", HaveLen(1)))
		Expect(api.DescribeInstances(ctx, byToken)).To(HaveField("Reservations", HaveLen(1)))
	})
})
