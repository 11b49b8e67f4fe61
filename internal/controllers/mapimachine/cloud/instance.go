package cloud

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// The states of an instance that the lifecycle tells apart.
const (
	StatePending      = string(ec2types.InstanceStateNamePending)
	StateRunning      = string(ec2types.InstanceStateNameRunning)
	StateStopped      = string(ec2types.InstanceStateNameStopped)
	StateShuttingDown = string(ec2types.InstanceStateNameShuttingDown)
	StateTerminated   = string(ec2types.InstanceStateNameTerminated)
)

// Instance is what is kept of EC2's description.
type Instance struct {
	ID, Type, Zone string
	State          string
	// StateReason is EC2's word on why the instance stopped or ended.
	StateReason     string
	Spot            bool
	MetadataOptions keys.MetadataOptions
	// SecurityGroups has the sorted ids on each network interface.
	SecurityGroups map[string][]string
	// HasOthersVolumes says that a volume is attached which outlives the instance, as a PersistentVolume does.
	HasOthersVolumes bool
	Addresses        []corev1.NodeAddress
	// AddressesIncomplete means that the names in the VPC's own domains are missing, as those could not be read.
	AddressesIncomplete bool

	launched        time.Time
	privateIP, ipv6 string
	token           string
	tags            map[string]string
}

// ProviderID is the instance's name among Nodes and Machines.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// Ended reports whether the instance is terminated or about to be.
func (i Instance) Ended() bool { return i.State == StateShuttingDown || i.State == StateTerminated }

// LaunchedByCAPA reports whether the instance has the tag that CAPA gives its own.
func (i Instance) LaunchedByCAPA() bool {
	return lo.HasKey(i.tags, "sigs.k8s.io/cluster-api-provider-aws/role")
}

func (i Instance) settled() bool {
	return !i.AddressesIncomplete && (i.State == StateRunning || i.State == StateStopped || i.State == StateTerminated)
}

func instanceOf(described ec2types.Instance) Instance {
	instance := Instance{
		ID:          aws.ToString(described.InstanceId),
		Type:        string(described.InstanceType),
		Zone:        aws.ToString(lo.FromPtr(described.Placement).AvailabilityZone),
		State:       cmp.Or(string(lo.FromPtr(described.State).Name), StatePending),
		StateReason: aws.ToString(lo.FromPtr(described.StateReason).Message),
		Spot:        described.InstanceLifecycle == ec2types.InstanceLifecycleTypeSpot,
		launched:    aws.ToTime(described.LaunchTime),
		token:       aws.ToString(described.ClientToken),
		privateIP:   aws.ToString(described.PrivateIpAddress),
		ipv6:        aws.ToString(described.Ipv6Address),
		tags:        lo.Associate(described.Tags, func(tag ec2types.Tag) (string, string) { return aws.ToString(tag.Key), aws.ToString(tag.Value) }),
	}
	instance.SecurityGroups = lo.Associate(described.NetworkInterfaces, func(nic ec2types.InstanceNetworkInterface) (string, []string) {
		ids := lo.Map(nic.Groups, func(group ec2types.GroupIdentifier, _ int) string { return aws.ToString(group.GroupId) })
		slices.Sort(ids)
		return aws.ToString(nic.NetworkInterfaceId), ids
	})
	instance.HasOthersVolumes = slices.ContainsFunc(described.BlockDeviceMappings, func(device ec2types.InstanceBlockDeviceMapping) bool {
		return !aws.ToBool(lo.FromPtr(device.Ebs).DeleteOnTermination) && aws.ToString(device.DeviceName) != aws.ToString(described.RootDeviceName)
	})
	if options := described.MetadataOptions; options != nil {
		instance.MetadataOptions = keys.MetadataOptions{
			HTTPTokens:              string(options.HttpTokens),
			HTTPEndpoint:            string(options.HttpEndpoint),
			HTTPPutResponseHopLimit: aws.ToInt32(options.HttpPutResponseHopLimit),
			HTTPProtocolIPv6:        string(options.HttpProtocolIpv6),
			InstanceMetadataTags:    string(options.InstanceMetadataTags),
		}
	}
	return instance
}

// addressesOf lists every name and address that the Node may ask a certificate for, in OpenShift's order.
func addressesOf(described ec2types.Instance, domains []string) []corev1.NodeAddress {
	var addresses []corev1.NodeAddress
	add := func(kind corev1.NodeAddressType, value string) {
		if ip, err := netip.ParseAddr(value); err == nil {
			value = ip.String()
		}
		if address := (corev1.NodeAddress{Type: kind, Address: value}); value != "" && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}

	nics := slices.SortedStableFunc(slices.Values(described.NetworkInterfaces), func(a, b ec2types.InstanceNetworkInterface) int {
		return cmp.Compare(aws.ToInt32(lo.FromPtr(a.Attachment).DeviceIndex), aws.ToInt32(lo.FromPtr(b.Attachment).DeviceIndex))
	})
	for _, nic := range nics {
		if nic.Status != ec2types.NetworkInterfaceStatusInUse {
			continue
		}
		for _, ip := range nic.Ipv6Addresses {
			add(corev1.NodeInternalIP, aws.ToString(ip.Ipv6Address))
		}
		for _, ip := range nic.PrivateIpAddresses {
			add(corev1.NodeInternalIP, aws.ToString(ip.PrivateIpAddress))
		}
	}
	add(corev1.NodeExternalIP, aws.ToString(described.PublicIpAddress))
	if name := aws.ToString(described.PrivateDnsName); name != "" {
		add(corev1.NodeInternalDNS, name)
		add(corev1.NodeHostName, name)
		host, _, _ := strings.Cut(name, ".")
		for _, domain := range domains {
			add(corev1.NodeInternalDNS, strings.TrimSuffix(host+"."+domain, "."))
		}
	}
	add(corev1.NodeExternalDNS, aws.ToString(described.PublicDnsName))
	return addresses
}
