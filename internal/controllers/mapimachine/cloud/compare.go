package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Compare returns how a rehearsal's instance differs from a member's. It asks with the default credentials, which are
// those of every Machine that can be handed over.
func (p *Provider) Compare(ctx context.Context, namespace, member, rehearsal string) ([]keys.Difference, error) {
	c, err := p.Connect(ctx, &metav1.ObjectMeta{Namespace: namespace}, mapiv1.ProviderSpec{Value: &runtime.RawExtension{Raw: []byte("{}")}})
	if err != nil {
		return nil, err
	}
	described, err := c.session.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{member, rehearsal}})
	if err != nil {
		return nil, explain(err)
	}
	traits := map[string]map[string]string{}
	for _, reservation := range described.Reservations {
		for _, instance := range reservation.Instances {
			traits[aws.ToString(instance.InstanceId)] = traitsOf(instance)
		}
	}
	if traits[member] == nil || traits[rehearsal] == nil {
		return nil, fmt.Errorf("EC2 does not list both %s and %s", member, rehearsal)
	}
	return keys.Differences(traits[member], traits[rehearsal]), nil
}

// traitsOf returns what two instances of one template should have in common.
func traitsOf(described ec2types.Instance) map[string]string {
	instance, placement := instanceOf(described), lo.FromPtr(described.Placement)
	list := func(items []string) string { return strings.Join(slices.Sorted(slices.Values(lo.Uniq(items))), ", ") }
	traits := map[string]string{
		"type": instance.Type, "zone": instance.Zone, "image": aws.ToString(described.ImageId), "subnet": aws.ToString(described.SubnetId),
		"key pair": aws.ToString(described.KeyName), "IAM profile": aws.ToString(lo.FromPtr(described.IamInstanceProfile).Arn),
		"tenancy": string(placement.Tenancy), "placement group": aws.ToString(placement.GroupName),
		"market": cmp.Or(string(described.InstanceLifecycle), "on-demand"), "capacity reservation": aws.ToString(described.CapacityReservationId),
		"public IP": strconv.FormatBool(described.PublicIpAddress != nil), "primary IPv6": strconv.FormatBool(instance.ipv6 != ""),
		"confidential compute": string(lo.FromPtr(described.CpuOptions).AmdSevSnp),
		"metadata tokens":      instance.MetadataOptions.HTTPTokens, "metadata endpoint": instance.MetadataOptions.HTTPEndpoint,
		"metadata hop limit": fmt.Sprint(instance.MetadataOptions.HTTPPutResponseHopLimit), "metadata tags": instance.MetadataOptions.InstanceMetadataTags,
		"security groups": list(lo.Map(described.SecurityGroups, func(g ec2types.GroupIdentifier, _ int) string { return aws.ToString(g.GroupId) })),
		"interface types": list(lo.Map(described.NetworkInterfaces, func(n ec2types.InstanceNetworkInterface, _ int) string { return aws.ToString(n.InterfaceType) })),
		// A PersistentVolume outlives the instance, and is no part of its launch.
		"volumes": list(lo.FilterMap(described.BlockDeviceMappings, func(d ec2types.InstanceBlockDeviceMapping, _ int) (string, bool) {
			return aws.ToString(d.DeviceName), aws.ToBool(lo.FromPtr(d.Ebs).DeleteOnTermination)
		})),
	}
	for key, value := range instance.tags {
		if key != nameTag && key != "MachineName" && !strings.HasPrefix(key, "sigs.k8s.io/cluster-api-provider-aws/") && !strings.HasPrefix(key, "aws:") {
			traits["tag "+key] = strconv.Quote(value)
		}
	}
	return traits
}
