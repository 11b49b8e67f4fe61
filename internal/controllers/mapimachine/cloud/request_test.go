package cloud

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
)

// launches pairs provider fields with the parameters that must reach AWS, by default in RunInstances. A parameter
// after "no " must not, whatever follows it.
var launches = []struct {
	name, spec string
	want       []string
}{
	{"the webhook's defaults", `{}`, []string{
		"Scope=DEFAULT/us-east-1", "UserData=ZGVmYXVsdA==", "ClientToken=uid-1", "MinCount=1", "MaxCount=1", "ImageId=ami-1",
		"NetworkInterface.1.DeviceIndex=0", "NetworkInterface.1.SubnetId=subnet-1", "NetworkInterface.1.SecurityGroupId.1=sg-1",
		"no BlockDeviceMapping", "no InstanceMarketOptions", "no Placement.", "no MetadataOptions.", "no CpuOptions", "no IamInstanceProfile",
		"no NetworkInterface.1.Associate", "no NetworkInterface.1.InterfaceType", "no PrivateDnsNameOptions", "no KeyName",
	}},
	{"names and Secrets", `{instanceType: c7i.large, keyName: ops, iamInstanceProfile: {id: worker}, deviceIndex: 1,
		userDataSecret: {name: other-data}, credentialsSecret: {name: other-keys}, placement: {region: eu-west-1}}`, []string{
		"InstanceType=c7i.large", "KeyName=ops", "IamInstanceProfile.Name=worker", "NetworkInterface.1.DeviceIndex=1",
		"UserData=b3RoZXI=", "Scope=OTHER/eu-west-1",
	}},
	{"references by filter", `{ami: {filters: [{name: name, values: [rhcos-*]}]}, placement: {availabilityZone: us-east-1a},
		subnet: {filters: [{name: "tag:Name", values: [private]}]}, securityGroups: [{id: sg-z}, {filters: [{name: "tag:Role", values: [node, lb]}]}]}`, []string{
		"DescribeImages Filter.1.Name=name", "DescribeImages Filter.1.Value.1=rhcos-*", "ImageId=ami-newest",
		"DescribeSubnets Filter.1.Name=tag:Name", "DescribeSubnets Filter.1.Value.1=private",
		"DescribeSubnets Filter.2.Name=availability-zone", "DescribeSubnets Filter.2.Value.1=us-east-1a",
		"NetworkInterface.1.SubnetId=subnet-found", "Placement.AvailabilityZone=us-east-1a",
		"DescribeSecurityGroups Filter.1.Name=tag:Role", "DescribeSecurityGroups Filter.1.Value.2=lb",
		"NetworkInterface.1.SecurityGroupId.1=sg-a", "NetworkInterface.1.SecurityGroupId.2=sg-b", "NetworkInterface.1.SecurityGroupId.3=sg-z",
	}},
	{"a subnet id outranks the zone", `{placement: {availabilityZone: us-east-1b}}`, []string{"no Placement.AvailabilityZone"}},
	{"tags", `{tags: [{name: team, value: red}, {name: team, value: blue}, {name: Name, value: mine}, {name: kubernetes.io/cluster/other, value: owned}]}`, []string{
		"TagSpecification.1.ResourceType=instance", "TagSpecification.1.Tag.1.Key=Name", "TagSpecification.1.Tag.1.Value=worker-1",
		"TagSpecification.1.Tag.2.Key=kubernetes.io/cluster/demo", "TagSpecification.1.Tag.2.Value=owned",
		"TagSpecification.1.Tag.3.Key=team", "TagSpecification.1.Tag.3.Value=red", "no TagSpecification.1.Tag.4",
		"TagSpecification.2.ResourceType=volume", "TagSpecification.2.Tag.3.Value=red",
	}},
	{"a public address", `{publicIp: true}`, []string{"NetworkInterface.1.AssociatePublicIpAddress=true", "no NetworkInterface.1.AssociateCarrier"}},
	{"no public address, with the key in another case", `{publicIP: false}`, []string{"NetworkInterface.1.AssociatePublicIpAddress=false"}},
	{"a Wavelength zone", `{publicIp: true, subnet: {id: subnet-edge}}`, []string{"NetworkInterface.1.AssociateCarrierIpAddress=true", "no NetworkInterface.1.AssociatePublic"}},
	{"EFA", `{networkInterfaceType: EFA}`, []string{"NetworkInterface.1.InterfaceType=efa"}},
	{"ENA", `{networkInterfaceType: ENA}`, []string{"NetworkInterface.1.InterfaceType=interface"}},
	{"a placement group", `{placementGroupName: racks, placementGroupPartition: 3, placement: {tenancy: dedicated}}`, []string{
		"Placement.GroupName=racks", "Placement.PartitionNumber=3", "Placement.Tenancy=dedicated",
	}},
	{"any dedicated host", `{placement: {tenancy: host, host: {affinity: AnyAvailable}}}`, []string{
		"Placement.Tenancy=host", "Placement.Affinity=default", "no Placement.HostId",
	}},
	{"the user's dedicated host", `{placementGroupName: racks, placement: {tenancy: host, host: {affinity: DedicatedHost, dedicatedHost: {id: h-1234abcd}}}}`, []string{
		"Placement.Affinity=host", "Placement.HostId=h-1234abcd", "no Placement.GroupName", "no AllocateHosts ",
		"CreateTags ResourceId.1=h-1234abcd", "CreateTags Tag.1.Key=kubernetes.io/cluster/demo", "CreateTags Tag.1.Value=shared",
	}},
	{"an allocated host", `{instanceType: c7i.large, placement: {tenancy: host, host: {affinity: DedicatedHost,
		dedicatedHost: {allocationStrategy: Dynamic, dynamicHostAllocation: {tags: [{name: licence, value: byol}]}}}}}`, []string{
		"AllocateHosts Quantity=1", "AllocateHosts AutoPlacement=off", "AllocateHosts InstanceType=c7i.large", "AllocateHosts AvailabilityZone=us-east-1a",
		"AllocateHosts ClientToken=host-uid-1", "AllocateHosts TagSpecification.1.ResourceType=dedicated-host",
		"AllocateHosts TagSpecification.1.Tag.1.Value=worker-1", "AllocateHosts TagSpecification.1.Tag.3.Key=licence",
		"AllocateHosts TagSpecification.1.Tag.3.Value=byol", "Placement.HostId=h-0000aaaa", "no CreateTags ",
	}},
	{"block devices", `{blockDevices: [
		{ebs: {volumeSize: 120, volumeType: gp3, iops: 4000, throughputMib: 250, encrypted: true, kmsKey: {id: key-1, arn: "arn:loses"}}},
		{deviceName: /dev/sdb, ebs: {volumeType: io2, iops: 100, encrypted: false, kmsKey: {arn: "arn:key"}}},
		{deviceName: /dev/sdc, ebs: {volumeType: gp2, iops: 3000, throughputMib: 250, kmsKey: {arn: ""}}},
		{deviceName: /dev/sdd, virtualName: ephemeral0}]}`, []string{
		"BlockDeviceMapping.1.DeviceName=/dev/xvda", "BlockDeviceMapping.1.Ebs.VolumeSize=120", "BlockDeviceMapping.1.Ebs.VolumeType=gp3",
		"BlockDeviceMapping.1.Ebs.Iops=4000", "BlockDeviceMapping.1.Ebs.Throughput=250", "BlockDeviceMapping.1.Ebs.Encrypted=true",
		"BlockDeviceMapping.1.Ebs.KmsKeyId=key-1", "BlockDeviceMapping.1.Ebs.DeleteOnTermination=true",
		"BlockDeviceMapping.2.DeviceName=/dev/sdb", "BlockDeviceMapping.2.Ebs.Iops=100", "BlockDeviceMapping.2.Ebs.Encrypted=false",
		"BlockDeviceMapping.2.Ebs.KmsKeyId=arn:key", "no BlockDeviceMapping.2.Ebs.VolumeSize",
		"no BlockDeviceMapping.3.Ebs.Iops", "no BlockDeviceMapping.3.Ebs.Throughput", "no BlockDeviceMapping.3.Ebs.KmsKeyId", "no BlockDeviceMapping.4",
	}},
	{"spot by empty options", `{spotMarketOptions: {}}`, []string{
		"InstanceMarketOptions.MarketType=spot", "InstanceMarketOptions.SpotOptions.SpotInstanceType=one-time",
		"InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior=terminate", "no InstanceMarketOptions.SpotOptions.MaxPrice",
	}},
	{"spot with a price as a number", `{spotMarketOptions: {maxPrice: 0.05}}`, []string{"InstanceMarketOptions.SpotOptions.MaxPrice=0.05"}},
	{"spot by market type", `{marketType: Spot}`, []string{"InstanceMarketOptions.MarketType=spot"}},
	{"a reservation", `{marketType: OnDemand, capacityReservationId: cr-0123456789abcdef0}`, []string{
		"CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId=cr-0123456789abcdef0", "no InstanceMarketOptions",
	}},
	{"a capacity block", `{marketType: CapacityBlock, capacityReservationId: cr-0123456789abcdef0}`, []string{
		"InstanceMarketOptions.MarketType=capacity-block", "no InstanceMarketOptions.SpotOptions",
	}},
	{"IMDSv2", `{metadataServiceOptions: {authentication: Required}}`, []string{"MetadataOptions.HttpTokens=required"}},
	{"IMDSv1", `{metadataServiceOptions: {authentication: Optional}}`, []string{"MetadataOptions.HttpTokens=optional"}},
	{"SEV-SNP", `{cpuOptions: {confidentialCompute: AMDEncryptedVirtualizationNestedPaging}}`, []string{"CpuOptions.AmdSevSnp=enabled"}},
	{"no SEV-SNP", `{cpuOptions: {confidentialCompute: Disabled}}`, []string{"CpuOptions.AmdSevSnp=disabled"}},
	{"a classic load balancer", `{loadBalancers: [{name: old, type: classic}]}`, []string{
		"RegisterInstancesWithLoadBalancer LoadBalancerName=old", "RegisterInstancesWithLoadBalancer Instances.member.1.InstanceId=i-1",
	}},
	{"a network load balancer", `{loadBalancers: [{name: api, type: network}]}`, []string{
		"DescribeLoadBalancers Names.member.1=api", "DescribeTargetGroups LoadBalancerArn=arn:lb",
		"RegisterTargets TargetGroupArn=arn:by-id", "RegisterTargets Targets.member.1.Id=i-1",
		"RegisterTargets TargetGroupArn=arn:by-ip", "RegisterTargets Targets.member.1.Id=10.0.0.7",
	}},
}

// withoutEffect sets each field that OpenShift ignores too.
const withoutEffect = `{apiVersion: awsproviderconfig.openshift.io/v1beta1, kind: AWSMachineProviderConfig, metadata: {name: x},
	ami: {id: ami-1, arn: x}, subnet: {id: subnet-1, arn: x}, securityGroups: [{id: sg-1, arn: x}],
	iamInstanceProfile: {arn: x, filters: [{name: x, values: [x]}]},
	blockDevices: [{noDevice: x, virtualName: x, ebs: {deleteOnTermination: false, kmsKey: {filters: [{name: x, values: [x]}]}}}]}`

func (f *fixture) expectSent(want ...string) {
	f.THelper()
	sent := f.transcript()
	for _, line := range want {
		line, absent := strings.CutPrefix(line, "no ")
		if !strings.Contains(line, " ") {
			line = "RunInstances " + line
		}
		if absent {
			f.Expect(sent).NotTo(ContainElement(HavePrefix(line)))
		} else {
			f.Expect(sent).To(ContainElement(line))
		}
	}
}

func TestFieldsReachAWS(t *testing.T) {
	for _, launch := range launches {
		t.Run(launch.name, func(t *testing.T) {
			f := newFixture(t)
			f.Expect(f.launch(f.fields(launch.spec))).To(Succeed())
			f.expectSent(launch.want...)
		})
	}
}

// A field counts as handled only if some launch above goes differently without it.
func TestEveryFieldIsHandled(t *testing.T) {
	f := newFixture(t)
	outcome := func(spec map[string]any) []string {
		f.provider = NewProvider(f, f, f.secrets)
		if err := f.launch(spec); err != nil {
			return append(f.transcript(), err.Error())
		}
		return slices.Sorted(slices.Values(f.transcript()))
	}
	matters := func(spec, path string) (isSet, matters bool) {
		reduced := f.fields(spec)
		isSet = remove(reduced, strings.Split(path, "."))
		return isSet, isSet && !slices.Equal(outcome(f.fields(spec)), outcome(reduced))
	}

	paths := leaves(reflect.TypeFor[mapiv1.AWSMachineProviderConfig](), "")
	f.Expect(paths).To(ContainElement("placement.host.dedicatedHost.dynamicHostAllocation.tags.value"))
	for _, path := range paths {
		isSet, handled := matters(withoutEffect, path)
		handled = isSet && !handled
		for i := 0; i < len(launches) && !handled; i++ {
			_, handled = matters(launches[i].spec, path)
		}
		if !handled {
			t.Errorf("providerSpec field %s reaches no request: handle it and add a launch, or list it in withoutEffect", path)
		}
	}
}

// leaves returns the JSON paths of a type's scalars, without list indexes.
func leaves(t reflect.Type, path string) (paths []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || path == "metadata" {
		return []string{path}
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		paths = append(paths, leaves(field.Type, strings.Trim(path+"."+name, "."))...)
	}
	return paths
}

func remove(value any, path []string) (found bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = remove(item, path) || found
		}
	case map[string]any:
		if len(path) > 1 {
			return remove(value[path[0]], path[1:])
		}
		_, found = value[path[0]]
		delete(value, path[0])
	}
	return found
}

func TestInfrastructureReachesAWS(t *testing.T) {
	dualStack := []string{
		"MetadataOptions.HttpProtocolIpv6=enabled", "PrivateDnsNameOptions.HostnameType=resource-name",
		"PrivateDnsNameOptions.EnableResourceNameDnsARecord=true", "PrivateDnsNameOptions.EnableResourceNameDnsAAAARecord=true",
	}
	families := map[configv1.IPFamilyType][]string{
		configv1.IPv4:                 {"no MetadataOptions.", "no PrivateDnsNameOptions"},
		configv1.DualStackIPv4Primary: append([]string{"no NetworkInterface.1.PrimaryIpv6"}, dualStack...),
		configv1.DualStackIPv6Primary: append([]string{"NetworkInterface.1.PrimaryIpv6=true", "NetworkInterface.1.Ipv6AddressCount=1"}, dualStack...),
	}
	for _, family := range slices.Sorted(maps.Keys(families)) {
		f := newFixture(t)
		f.platform.IPFamily = family
		f.platform.ResourceTags = []configv1.AWSResourceTag{{Key: "team", Value: "loses"}, {Key: "unit", Value: "7"}}
		f.machine.Labels = map[string]string{mapiv1.MachineClusterIDLabel: "labelled"}
		f.Expect(f.launch(f.fields(`{tags: [{name: team, value: wins}]}`))).To(Succeed())
		f.expectSent(append(families[family], "TagSpecification.1.Tag.2.Key=kubernetes.io/cluster/labelled",
			"TagSpecification.1.Tag.3.Value=wins", "TagSpecification.1.Tag.4.Key=unit", "TagSpecification.1.Tag.4.Value=7")...)
	}
}

func TestInvalidFieldsAreNamedAndNothingIsSent(t *testing.T) {
	for spec, cause := range map[string]string{
		`{ami: {arn: x}}`:                                   "value.ami: Required",
		`{instanceType: [m5.large]}`:                        "instanceType",
		`{networkInterfaceType: efa}`:                       `networkInterfaceType: Unsupported value: "efa": supported values: "EFA", "ENA"`,
		`{metadataServiceOptions: {authentication: Never}}`: "metadataServiceOptions.authentication: Unsupported",
		`{cpuOptions: {confidentialCompute: TDX}}`:          "cpuOptions.confidentialCompute: Unsupported",
		`{deviceIndex: 4294967296}`:                         "deviceIndex: Invalid",
		`{marketType: Cheap}`:                               "marketType: Unsupported",
		`{marketType: CapacityBlock}`:                       "capacityReservationId: Required",
		`{marketType: OnDemand, spotMarketOptions: {}}`:     "spotMarketOptions: Forbidden",
		`{capacityReservationId: cr-1}`:                     "capacityReservationId: Invalid",
		`{placementGroupPartition: 2}`:                      "placementGroupName: Required",
		`{placement: {tenancy: shared}}`:                    "placement.tenancy: Unsupported",
		`{placement: {host: {affinity: AnyAvailable}}}`:     "placement.host: Forbidden",
		`{blockDevices: [{ebs: {}}, {ebs: {}}]}`:            "blockDevices[1].deviceName: Required",
		`{loadBalancers: [{name: a, type: application}]}`:   "loadBalancers[0].type: Unsupported",

		`{placementGroupName: a, placementGroupPartition: 8}`:                                       "placementGroupPartition: Invalid",
		`{capacityReservationId: cr-0123456789abcdef0, spotMarketOptions: {}}`:                      "capacityReservationId: Forbidden",
		`{placement: {tenancy: host, host: {affinity: Sticky}}}`:                                    "host.affinity: Unsupported",
		`{placement: {tenancy: host, host: {affinity: DedicatedHost}}}`:                             "host.dedicatedHost: Required",
		`{placement: {tenancy: host, host: {dedicatedHost: {id: h-1}}}}`:                            "dedicatedHost.id: Invalid",
		`{placement: {tenancy: host, host: {dedicatedHost: {allocationStrategy: Any}}}}`:            "allocationStrategy: Unsupported",
		`{placement: {tenancy: host, host: {dedicatedHost: {allocationStrategy: Dynamic, id: h}}}}`: "dedicatedHost.id: Forbidden",
		`{blockDevices: [{ebs: {volumeSize: 4294967416}}]}`:                                         "ebs.volumeSize: Invalid",
		`{blockDevices: [{ebs: {volumeType: gp3, throughputMib: 50}}]}`:                             "ebs.throughputMib: Invalid",
	} {
		f := newFixture(t)
		err := f.launch(f.fields(spec))
		f.Expect(err).To(MatchError(ContainSubstring(cause)), spec)
		f.Expect(IsPermanent(err)).To(BeTrue(), spec)
		f.Expect(f.transcript()).To(BeEmpty(), spec)
	}
}
