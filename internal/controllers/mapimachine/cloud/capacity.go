package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

// Capacity is what an instance type offers.
type Capacity struct {
	VCPUs, MemoryMiB, GPUs int64
	// Architecture is spelled as in the label kubernetes.io/arch.
	Architecture string
}

// Capacity describes the configured instance type.
func (c *Client) Capacity(ctx context.Context) (Capacity, error) {
	name := c.config.InstanceType
	return remember(c.session, "type "+name, factLifetime, func() (Capacity, error) {
		input := &ec2.DescribeInstanceTypesInput{InstanceTypes: []ec2types.InstanceType{ec2types.InstanceType(name)}}
		found, err := allPages(ctx, ec2.NewDescribeInstanceTypesPaginator(c.session.ec2, input),
			func(page *ec2.DescribeInstanceTypesOutput) []ec2types.InstanceTypeInfo { return page.InstanceTypes })
		if err != nil {
			return Capacity{}, err
		}
		if len(found) == 0 || found[0].VCpuInfo == nil || found[0].MemoryInfo == nil {
			return Capacity{}, misconfigured("%s has no instance type %q", c.Region(), name)
		}
		return capacityOf(found[0]), nil
	})
}

func capacityOf(info ec2types.InstanceTypeInfo) Capacity {
	capacity := Capacity{
		VCPUs:        int64(aws.ToInt32(info.VCpuInfo.DefaultVCpus)),
		MemoryMiB:    aws.ToInt64(info.MemoryInfo.SizeInMiB),
		Architecture: "amd64",
	}
	for _, gpu := range lo.FromPtr(info.GpuInfo).Gpus {
		capacity.GPUs += int64(aws.ToInt32(gpu.Count))
	}
	if info.ProcessorInfo != nil && slices.Contains(info.ProcessorInfo.SupportedArchitectures, ec2types.ArchitectureTypeArm64) {
		capacity.Architecture = "arm64"
	}
	return capacity
}
