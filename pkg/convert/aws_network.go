package convert

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
)

func (s awsScope) networkToCAPI(config *mapiv1.AWSMachineProviderConfig, spec *awsv1.AWSMachineSpec) {
	if config.DeviceIndex != 0 {
		s.block(CodeNoCounterpart, s.root+"deviceIndex", "CAPA always attaches the network interface at index 0", "set it to 0")
	}
	spec.NetworkInterfaceType = awsv1.NetworkInterfaceType(interfaceTypes.toCAPI(s.scope, s.root+"networkInterfaceType", string(config.NetworkInterfaceType)))
	spec.PrivateDNSName, spec.AssignPrimaryIPv6 = s.dualStackSettings()

	for i, group := range config.SecurityGroups {
		if ref := s.referenceToCAPI(item(s.root+"securityGroups", i), group); ref != nil {
			spec.AdditionalSecurityGroups = append(spec.AdditionalSecurityGroups, *ref)
		}
	}
	if spec.Subnet = s.referenceToCAPI(s.root+"subnet", config.Subnet); spec.Subnet == nil {
		s.blockLaunch(CodeMissingField, s.root+"subnet", "CAPA cannot pick a subnet as Machine API does", "give subnet.id or subnet.filters")
	}
	zone := config.Placement.AvailabilityZone
	if listed := s.listedSubnet(ptr.Deref(config.Subnet.ID, "")); listed != nil && listed.AvailabilityZone != "" {
		if zone != "" && zone != listed.AvailabilityZone {
			s.blockLaunch(CodeInvalidValue, s.root+"placement.availabilityZone",
				"the subnet is in "+listed.AvailabilityZone+". Machine API goes by the subnet, but CAPA refuses to launch", "name that zone")
		}
		zone = listed.AvailabilityZone
	}
	switch spec.PublicIP = config.PublicIP; {
	case !ptr.Deref(spec.PublicIP, false):
	case wavelengthZone.MatchString(zone):
		s.blockLaunch(CodeNoCounterpart, s.root+"publicIp", "in a Wavelength Zone that is a carrier IP, for which CAPA never asks",
			"remove publicIp, or leave this object to Machine API")
	default:
		s.checkPublicSubnet(ptr.Deref(config.Subnet.ID, ""))
	}
}

// wavelengthZone matches names such as us-west-2-wl1-den-wlz-1 and eu-west-3-cmn-wlz-1a.
var wavelengthZone = regexp.MustCompile(`-wlz-\d+[a-z]?$`)

// listedSubnet returns what the AWSCluster says of a subnet, or nil.
func (a AWS) listedSubnet(id string) *awsv1.SubnetSpec {
	if id == "" {
		return nil
	}
	return a.clusterSpec().NetworkSpec.Subnets.FindByID(id)
}

func (s awsScope) networkToMAPI(spec *awsv1.AWSMachineSpec, config *mapiv1.AWSMachineProviderConfig) {
	config.PublicIP = spec.PublicIP
	config.NetworkInterfaceType = mapiv1.AWSNetworkInterfaceType(interfaceTypes.toMAPI(s.scope, s.root+"networkInterfaceType", string(spec.NetworkInterfaceType)))

	dns, primaryIPv6 := s.dualStackSettings()
	const noPrimaryIPv6 = awsv1.PrimaryIPv6AssignmentStateDisabled
	forSet(s.loseAtLaunch, s.root,
		field{"privateDnsName", lo.FromPtr(spec.PrivateDNSName) != awsv1.PrivateDNSName{} && !reflect.DeepEqual(spec.PrivateDNSName, dns)},
		field{"assignPrimaryIPv6", spec.AssignPrimaryIPv6 != nil && *spec.AssignPrimaryIPv6 != ptr.Deref(primaryIPv6, noPrimaryIPv6)})

	for _, group := range spec.AdditionalSecurityGroups {
		if ref, found := referenceToMAPI(group); found {
			config.SecurityGroups = append(config.SecurityGroups, ref)
		}
	}
	if len(config.SecurityGroups) == 0 {
		s.blockLaunch(CodeMissingField, s.root+"additionalSecurityGroups", "Machine API launches no instance without a security group", "name one")
	}
	var found bool
	if config.Subnet, found = referenceToMAPI(ptr.Deref(spec.Subnet, awsv1.AWSResourceReference{})); !found {
		s.blockLaunch(CodeMissingField, s.root+"subnet", "Machine API cannot pick from the AWSCluster's subnets", "give subnet.id or subnet.filters")
	} else if config.Subnet.ID != nil && len(spec.Subnet.Filters) > 0 {
		s.noEffect(s.root+"subnet.filters", "Machine API goes by the ID alone")
	}
}

// referenceToCAPI converts a subnet or a security group. It returns nil for one that Machine API would skip.
func (s awsScope) referenceToCAPI(path string, from mapiv1.AWSResourceReference) *awsv1.AWSResourceReference {
	if ptr.Deref(from.ID, "") != "" {
		return &awsv1.AWSResourceReference{ID: ptr.To(s.idOf(path, from))}
	}
	if ptr.Deref(from.ARN, "") != "" {
		s.warn(CodeNoEffect, path+".arn", "Machine API ignores it", "remove it, or give the ID at its end as id")
	}
	var filters []awsv1.Filter
	for i, filter := range from.Filters {
		if len(filter.Values) == 0 {
			s.block(CodeMissingField, item(path+".filters", i)+".values", "CAPA does not accept a filter without values", "give a value, or remove the filter")
			continue
		}
		filters = append(filters, awsv1.Filter(filter))
	}
	if filters == nil {
		return nil
	}
	return &awsv1.AWSResourceReference{Filters: filters}
}

func referenceToMAPI(from awsv1.AWSResourceReference) (into mapiv1.AWSResourceReference, found bool) {
	if ptr.Deref(from.ID, "") != "" {
		return mapiv1.AWSResourceReference{ID: from.ID}, true
	}
	for _, filter := range from.Filters {
		into.Filters = append(into.Filters, mapiv1.Filter(filter))
	}
	return into, len(into.Filters) > 0
}

// checkPublicSubnet takes the subnet's ID, or "" for one that is found by filters.
func (s awsScope) checkPublicSubnet(id string) {
	path := s.root + "publicIp"
	const message = "CAPA gives a public IP only in a subnet that the AWSCluster lists as public"
	const wayOut = "list the subnet in the AWSCluster's spec.network.subnets with isPublic, or remove publicIp and let the subnet assign the address"
	public := s.clusterSpec().NetworkSpec.Subnets.FilterPublic()
	switch {
	case s.AWSCluster == nil:
		s.warn(CodePublicSubnetUnlisted, path, message, wayOut)
	case len(public) == 0 || id != "" && public.FindByID(id) == nil:
		s.blockLaunch(CodePublicSubnetUnlisted, path, message, wayOut)
	}
}

func (a AWS) isDualStack() bool {
	return a.Status != nil && (a.Status.IPFamily == configv1.DualStackIPv4Primary || a.Status.IPFamily == configv1.DualStackIPv6Primary)
}

// dualStackSettings returns what Machine API derives from the cluster's IP family.
func (a AWS) dualStackSettings() (*awsv1.PrivateDNSName, *awsv1.PrimaryIPv6AssignmentState) {
	if !a.isDualStack() {
		return nil, nil
	}
	primaryIPv6 := awsv1.PrimaryIPv6AssignmentStateDisabled
	if a.Status.IPFamily == configv1.DualStackIPv6Primary {
		primaryIPv6 = awsv1.PrimaryIPv6AssignmentStateEnabled
	}
	return &awsv1.PrivateDNSName{
		HostnameType:                    ptr.To("resource-name"),
		EnableResourceNameDNSARecord:    ptr.To(true),
		EnableResourceNameDNSAAAARecord: ptr.To(true),
	}, &primaryIPv6
}

// clusterLoadBalancers returns those with which CAPA registers a control-plane instance.
func (a AWS) clusterLoadBalancers() (balancers []mapiv1.LoadBalancerReference) {
	for _, lb := range []*awsv1.AWSLoadBalancerSpec{a.clusterSpec().ControlPlaneLoadBalancer, a.clusterSpec().SecondaryControlPlaneLoadBalancer} {
		if lb == nil || lb.Name == nil {
			continue
		}
		switch lb.LoadBalancerType {
		case awsv1.LoadBalancerTypeNLB:
			balancers = append(balancers, mapiv1.LoadBalancerReference{Name: *lb.Name, Type: mapiv1.NetworkLoadBalancerType})
		case awsv1.LoadBalancerTypeClassic, awsv1.LoadBalancerTypeELB, "":
			balancers = append(balancers, mapiv1.LoadBalancerReference{Name: *lb.Name, Type: mapiv1.ClassicLoadBalancerType})
		}
	}
	return balancers
}

func (s awsScope) checkLoadBalancers(listed []mapiv1.LoadBalancerReference) {
	path := s.root + "loadBalancers"
	if !s.controlPlane {
		if len(listed) > 0 {
			s.block(CodeLoadBalancerMismatch, path, "CAPA registers only control-plane instances with load balancers",
				"register the instances by other means, such as a Service, and remove the list")
		}
		return
	}
	if s.AWSCluster == nil {
		return
	}
	const wayOut = "make the Machine and the AWSCluster name the same load balancers"
	cluster := s.clusterLoadBalancers()
	for i, lb := range listed {
		if !slices.Contains(cluster, lb) {
			s.block(CodeLoadBalancerMismatch, item(path, i), fmt.Sprintf("the AWSCluster has no %s load balancer %s", lb.Type, lb.Name), wayOut)
		}
	}
	for _, lb := range cluster {
		if !slices.Contains(listed, lb) {
			s.block(CodeLoadBalancerMismatch, path, fmt.Sprintf("it lacks the AWSCluster's %s load balancer %s", lb.Type, lb.Name), wayOut)
		}
	}
}

// dropHintedGroups takes off the ids that a policy has appended for the launch. They only repeat what the filters find.
func dropHintedGroups(spec *awsv1.AWSMachineSpec, hinted string) {
	ids, found := strings.CutPrefix(hinted, "v1/")
	if !found {
		return
	}
	for _, id := range slices.Backward(strings.Split(ids, ",")) {
		if last, exists := lo.Last(spec.AdditionalSecurityGroups); exists && ptr.Deref(last.ID, "") == id {
			spec.AdditionalSecurityGroups = lo.DropRight(spec.AdditionalSecurityGroups, 1)
		}
	}
}
