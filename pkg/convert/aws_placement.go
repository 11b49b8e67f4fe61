package convert

import (
	"cmp"
	"fmt"
	"regexp"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
)

const (
	// CAPA's host affinities.
	anyHost, sameHost = "default", "host"

	hostTenancy = "host"

	maxPartition = 7
)

var (
	tenancies      = same("default", "dedicated", hostTenancy)
	hostAffinities = enum{{string(mapiv1.HostAffinityAnyAvailable), anyHost}, {string(mapiv1.HostAffinityDedicatedHost), sameHost}}
	hostStrategies = same(string(mapiv1.AllocationStrategyUserProvided), string(mapiv1.AllocationStrategyDynamic))

	validHostID = regexp.MustCompile(`^h-[0-9a-f]{17}$`)
)

func (s awsScope) placementToCAPI(config *mapiv1.AWSMachineProviderConfig, spec *awsv1.AWSMachineSpec) {
	if region := config.Placement.Region; region != "" && s.region() != "" && region != s.region() {
		s.block(CodeClusterMismatch, s.root+"placement.region",
			fmt.Sprintf("Cluster API launches only in the cluster's region, %s, not in %s", s.region(), region), "correct it, or leave this object to Machine API")
	}
	spec.Tenancy = tenancies.toCAPI(s.scope, s.root+"placement.tenancy", string(config.Placement.Tenancy))
	if config.Placement.Host != nil && config.PlacementGroupName != "" {
		s.noEffect(s.root+"placementGroupName", "Machine API leaves out the placement group when placement.host is set")
	} else {
		spec.PlacementGroupName = config.PlacementGroupName
		spec.PlacementGroupPartition = s.partition(config.PlacementGroupName, int64(ptr.Deref(config.PlacementGroupPartition, 0)))
	}

	spec.HostAffinity = ptr.To(anyHost)
	if host := config.Placement.Host; host != nil && config.Placement.Tenancy != mapiv1.HostTenancy {
		s.block(CodeInvalidValue, s.root+"placement.host", "it needs the tenancy host", "set placement.tenancy to host, or remove placement.host")
	} else if host != nil {
		s.hostToCAPI(host, spec)
	}
}

func (s awsScope) partition(group string, partition int64) int64 {
	switch path := s.root + "placementGroupPartition"; {
	case partition < 0 || partition > maxPartition:
		s.block(CodeInvalidValue, path, fmt.Sprintf("%d is out of range", partition), fmt.Sprintf("use 1 to %d", maxPartition))
	case partition != 0 && group == "":
		s.block(CodeInvalidValue, path, "it needs a placement group", "set placementGroupName, or remove it")
	default:
		return partition
	}
	return 0
}

func (s awsScope) hostToCAPI(host *mapiv1.HostPlacement, spec *awsv1.AWSMachineSpec) {
	prefix := s.root + "placement.host."
	affinity := cmp.Or(hostAffinities.toCAPI(s.scope, prefix+"affinity", string(ptr.Deref(host.Affinity, ""))), anyHost)
	dedicated := host.DedicatedHost
	if dedicated == nil {
		if affinity == sameHost {
			s.block(CodeMissingField, prefix+"dedicatedHost", "the affinity DedicatedHost needs a host", "give its ID, or the allocationStrategy Dynamic")
		}
		return
	}

	strategy := hostStrategies.toCAPI(s.scope, prefix+"dedicatedHost.allocationStrategy", string(ptr.Deref(dedicated.AllocationStrategy, "")))
	switch dynamic := strategy == string(mapiv1.AllocationStrategyDynamic); {
	case dynamic && affinity != sameHost:
		s.block(CodeInvalidValue, prefix+"affinity", "CAPA allocates a host only for an instance that stays on it", "use DedicatedHost")
	case dynamic:
		forSet(s.ignoredByMAPI, prefix, field{"dedicatedHost.id", dedicated.ID != ""})
		spec.HostAffinity, spec.DynamicHostAllocation = &affinity, s.allocationToCAPI(prefix, dedicated.DynamicHostAllocation)
	case !validHostID.MatchString(dedicated.ID):
		s.block(CodeInvalidValue, prefix+"dedicatedHost.id", fmt.Sprintf("CAPA takes only host IDs with 17 digits, not %q", dedicated.ID), "use a host that has one")
	default:
		forSet(s.ignoredByMAPI, prefix, field{"dedicatedHost.dynamicHostAllocation", dedicated.DynamicHostAllocation != nil})
		spec.HostAffinity, spec.HostID = &affinity, &dedicated.ID
	}
}

func (s awsScope) allocationToCAPI(prefix string, from *mapiv1.DynamicHostAllocationSpec) *awsv1.DynamicHostAllocationSpec {
	tags := map[string]string{}
	if from != nil {
		for i, tag := range ptr.Deref(from.Tags, nil) {
			if _, repeated := tags[tag.Name]; repeated {
				s.noEffect(item(prefix+"dedicatedHost.dynamicHostAllocation.tags", i), "an earlier tag is named "+tag.Name+", and wins")
			}
			setIfAbsent(tags, tag.Name, tag.Value)
		}
	}
	return &awsv1.DynamicHostAllocationSpec{Tags: unlessEmpty(tags)}
}

func (s awsScope) placementToMAPI(spec *awsv1.AWSMachineSpec, zone string, config *mapiv1.AWSMachineProviderConfig) {
	config.PlacementGroupName = spec.PlacementGroupName
	config.PlacementGroupPartition = lo.EmptyableToPtr(int32(s.partition(spec.PlacementGroupName, spec.PlacementGroupPartition)))
	config.Placement = mapiv1.Placement{
		Region:           cmp.Or(s.region(), regionOfZone.FindString(zone)),
		AvailabilityZone: zone,
		Tenancy:          mapiv1.InstanceTenancy(tenancies.toMAPI(s.scope, s.root+"tenancy", spec.Tenancy)),
	}

	affinity := mapiv1.HostAffinity(hostAffinities.toMAPI(s.scope, s.root+"hostAffinity", ptr.Deref(spec.HostAffinity, anyHost)))
	if host := dedicatedHostToMAPI(spec); host != nil {
		config.Placement.Host = &mapiv1.HostPlacement{Affinity: &affinity, DedicatedHost: host}
	} else if affinity == mapiv1.HostAffinityDedicatedHost && !hasStrayAffinity(spec) {
		s.loseAtLaunch(s.root + "hostAffinity")
	}
}

// hasStrayAffinity recognises the default of an older CAPA on an instance without a dedicated host, where it does nothing.
func hasStrayAffinity(spec *awsv1.AWSMachineSpec) bool {
	return ptr.Deref(spec.HostAffinity, "") == sameHost && spec.Tenancy != hostTenancy && dedicatedHostToMAPI(spec) == nil
}

func dedicatedHostToMAPI(spec *awsv1.AWSMachineSpec) *mapiv1.DedicatedHost {
	if allocation := spec.DynamicHostAllocation; allocation != nil {
		host := &mapiv1.DedicatedHost{AllocationStrategy: ptr.To(mapiv1.AllocationStrategyDynamic)}
		var tags []mapiv1.TagSpecification
		for _, key := range sortedKeys(allocation.Tags) {
			tags = append(tags, mapiv1.TagSpecification{Name: key, Value: allocation.Tags[key]})
		}
		if tags != nil {
			host.DynamicHostAllocation = &mapiv1.DynamicHostAllocationSpec{Tags: &tags}
		}
		return host
	}
	if id := ptr.Deref(spec.HostID, ""); id != "" {
		return &mapiv1.DedicatedHost{AllocationStrategy: ptr.To(mapiv1.AllocationStrategyUserProvided), ID: id}
	}
	return nil
}
