package cloud

import (
	"cmp"
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
)

// Machine API's enumerations in EC2's words. validate accepts their keys.
var (
	interfaceTypes = map[mapiv1.AWSNetworkInterfaceType]string{
		mapiv1.AWSENANetworkInterfaceType: "interface",
		mapiv1.AWSEFANetworkInterfaceType: "efa",
	}
	httpTokens = map[mapiv1.MetadataServiceAuthentication]ec2types.HttpTokensState{
		mapiv1.MetadataServiceAuthenticationOptional: ec2types.HttpTokensStateOptional,
		mapiv1.MetadataServiceAuthenticationRequired: ec2types.HttpTokensStateRequired,
	}
	sevSNP = map[mapiv1.AWSConfidentialComputePolicy]ec2types.AmdSevSnpSpecification{
		mapiv1.AWSConfidentialComputePolicyDisabled: ec2types.AmdSevSnpSpecificationDisabled,
		mapiv1.AWSConfidentialComputePolicySEVSNP:   ec2types.AmdSevSnpSpecificationEnabled,
	}
	marketTypes = map[mapiv1.MarketType]ec2types.MarketType{
		mapiv1.MarketTypeOnDemand:      "",
		mapiv1.MarketTypeSpot:          ec2types.MarketTypeSpot,
		mapiv1.MarketTypeCapacityBlock: ec2types.MarketTypeCapacityBlock,
	}
	tenancies = map[mapiv1.InstanceTenancy]ec2types.Tenancy{
		mapiv1.DefaultTenancy:   ec2types.TenancyDefault,
		mapiv1.DedicatedTenancy: ec2types.TenancyDedicated,
		mapiv1.HostTenancy:      ec2types.TenancyHost,
	}
	affinities = map[mapiv1.HostAffinity]string{
		mapiv1.HostAffinityAnyAvailable:  "default",
		mapiv1.HostAffinityDedicatedHost: "host",
	}
)

// request builds the launch of a valid configuration.
func (c *Client) request(r resources, userData []byte, allocatedHost string) *ec2.RunInstancesInput {
	config, tags := c.config, c.tags(c.config.Tags)
	in := &ec2.RunInstancesInput{
		ClientToken:           aws.String(c.token()),
		MinCount:              aws.Int32(1),
		MaxCount:              aws.Int32(1),
		ImageId:               r.image.ImageId,
		InstanceType:          ec2types.InstanceType(config.InstanceType),
		KeyName:               lo.EmptyableToPtr(aws.ToString(config.KeyName)),
		UserData:              lo.EmptyableToPtr(base64.StdEncoding.EncodeToString(userData)),
		NetworkInterfaces:     []ec2types.InstanceNetworkInterfaceSpecification{networkInterface(config, r)},
		Placement:             placement(config, allocatedHost),
		BlockDeviceMappings:   blockDevices(config.BlockDevices, aws.ToString(r.image.RootDeviceName)),
		InstanceMarketOptions: marketOptions(config),
		MetadataOptions:       &ec2types.InstanceMetadataOptionsRequest{HttpTokens: httpTokens[config.MetadataServiceOptions.Authentication]},
		TagSpecifications: []ec2types.TagSpecification{
			{ResourceType: ec2types.ResourceTypeInstance, Tags: tags},
			{ResourceType: ec2types.ResourceTypeVolume, Tags: tags},
		},
	}
	if profile := config.IAMInstanceProfile; profile != nil && aws.ToString(profile.ID) != "" {
		in.IamInstanceProfile = &ec2types.IamInstanceProfileSpecification{Name: profile.ID}
	}
	if id := config.CapacityReservationID; id != "" {
		in.CapacityReservationSpecification = &ec2types.CapacityReservationSpecification{
			CapacityReservationTarget: &ec2types.CapacityReservationTarget{CapacityReservationId: &id},
		}
	}
	if policy := confidentialCompute(config); policy != "" {
		in.CpuOptions = &ec2types.CpuOptionsRequest{AmdSevSnp: sevSNP[policy]}
	}
	applyIPFamily(in, c.platform.IPFamily)
	return in
}

func confidentialCompute(config *mapiv1.AWSMachineProviderConfig) mapiv1.AWSConfidentialComputePolicy {
	return lo.FromPtr(lo.FromPtr(config.CPUOptions).ConfidentialCompute)
}

func networkInterface(config *mapiv1.AWSMachineProviderConfig, r resources) ec2types.InstanceNetworkInterfaceSpecification {
	nic := ec2types.InstanceNetworkInterfaceSpecification{
		DeviceIndex:   aws.Int32(int32(config.DeviceIndex)),
		SubnetId:      &r.subnetID,
		Groups:        r.groupIDs,
		InterfaceType: lo.EmptyableToPtr(interfaceTypes[config.NetworkInterfaceType]),
	}
	if r.wavelength {
		nic.AssociateCarrierIpAddress = config.PublicIP
	} else {
		nic.AssociatePublicIpAddress = config.PublicIP
	}
	return nic
}

func applyIPFamily(in *ec2.RunInstancesInput, family configv1.IPFamilyType) {
	if !isDualStack(family) {
		return
	}
	in.MetadataOptions.HttpProtocolIpv6 = ec2types.InstanceMetadataProtocolStateEnabled
	in.PrivateDnsNameOptions = &ec2types.PrivateDnsNameOptionsRequest{
		HostnameType:                    ec2types.HostnameTypeResourceName,
		EnableResourceNameDnsARecord:    aws.Bool(true),
		EnableResourceNameDnsAAAARecord: aws.Bool(true),
	}
	if family == configv1.DualStackIPv6Primary {
		in.NetworkInterfaces[0].PrimaryIpv6 = aws.Bool(true)
		in.NetworkInterfaces[0].Ipv6AddressCount = aws.Int32(1)
	}
}

func placement(config *mapiv1.AWSMachineProviderConfig, allocatedHost string) *ec2types.Placement {
	p := &ec2types.Placement{Tenancy: tenancies[config.Placement.Tenancy]}
	if host := config.Placement.Host; host != nil {
		// A host fixes the zone and cannot be in a placement group.
		p.Affinity = lo.EmptyableToPtr(affinities[ptr.Deref(host.Affinity, "")])
		if host.DedicatedHost != nil {
			p.HostId = lo.EmptyableToPtr(cmp.Or(host.DedicatedHost.ID, allocatedHost))
		}
		return p
	}
	if aws.ToString(config.Subnet.ID) == "" {
		p.AvailabilityZone = lo.EmptyableToPtr(config.Placement.AvailabilityZone)
	}
	p.GroupName = lo.EmptyableToPtr(config.PlacementGroupName)
	p.PartitionNumber = lo.EmptyableToPtr(aws.ToInt32(config.PlacementGroupPartition))
	return p
}

func blockDevices(devices []mapiv1.BlockDeviceMappingSpec, rootName string) []ec2types.BlockDeviceMapping {
	var mappings []ec2types.BlockDeviceMapping
	for _, device := range devices {
		spec := device.EBS
		if spec == nil {
			continue
		}
		ebs := &ec2types.EbsBlockDevice{
			DeleteOnTermination: aws.Bool(true),
			Encrypted:           spec.Encrypted,
			KmsKeyId:            lo.EmptyableToPtr(cmp.Or(aws.ToString(spec.KMSKey.ID), aws.ToString(spec.KMSKey.ARN))),
			Throughput:          throughput(spec),
			VolumeSize:          lo.EmptyableToPtr(int32(aws.ToInt64(spec.VolumeSize))),
			VolumeType:          ec2types.VolumeType(aws.ToString(spec.VolumeType)),
		}
		switch ebs.VolumeType {
		case ec2types.VolumeTypeIo1, ec2types.VolumeTypeIo2, ec2types.VolumeTypeGp3:
			ebs.Iops = lo.EmptyableToPtr(int32(aws.ToInt64(spec.Iops)))
		}
		mappings = append(mappings, ec2types.BlockDeviceMapping{DeviceName: aws.String(cmp.Or(aws.ToString(device.DeviceName), rootName)), Ebs: ebs})
	}
	return mappings
}

func throughput(spec *mapiv1.EBSBlockDeviceSpec) *int32 {
	if aws.ToString(spec.VolumeType) != string(ec2types.VolumeTypeGp3) {
		return nil
	}
	return lo.EmptyableToPtr(aws.ToInt32(spec.ThroughputMib))
}

func marketOf(config *mapiv1.AWSMachineProviderConfig) mapiv1.MarketType {
	if config.MarketType == "" && config.SpotMarketOptions != nil {
		return mapiv1.MarketTypeSpot
	}
	return config.MarketType
}

func marketOptions(config *mapiv1.AWSMachineProviderConfig) *ec2types.InstanceMarketOptionsRequest {
	market := marketTypes[marketOf(config)]
	if market == "" {
		return nil
	}
	options := &ec2types.InstanceMarketOptionsRequest{MarketType: market}
	if market == ec2types.MarketTypeSpot {
		// A Machine has one instance for life, so EC2 must neither stop it nor replace it.
		options.SpotOptions = &ec2types.SpotMarketOptions{
			SpotInstanceType:             ec2types.SpotInstanceTypeOneTime,
			InstanceInterruptionBehavior: ec2types.InstanceInterruptionBehaviorTerminate,
		}
		if config.SpotMarketOptions != nil {
			options.SpotOptions.MaxPrice = lo.EmptyableToPtr(aws.ToString(config.SpotMarketOptions.MaxPrice))
		}
	}
	return options
}
