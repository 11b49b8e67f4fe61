package cloud

import (
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var (
	reservationID = regexp.MustCompile(`^cr-[0-9a-f]{17}$`)
	hostID        = regexp.MustCompile(`^h-([0-9a-f]{8}|[0-9a-f]{17})$`)
)

// validate refuses what cannot be put into a request, or would launch something other than what was asked for.
// No schema covers a providerSpec, and OpenShift's webhook may be absent.
func validate(config *mapiv1.AWSMachineProviderConfig) error {
	path := field.NewPath(specPath)
	errs := slices.Concat(
		oneOf(path.Child("networkInterfaceType"), config.NetworkInterfaceType, interfaceTypes),
		oneOf(path.Child("metadataServiceOptions", "authentication"), config.MetadataServiceOptions.Authentication, httpTokens),
		oneOf(path.Child("cpuOptions", "confidentialCompute"), confidentialCompute(config), sevSNP),
		within(path.Child("deviceIndex"), &config.DeviceIndex, 0, math.MaxInt32),
		validateMarket(path, config),
		validatePlacement(path, config),
		validateBlockDevices(path.Child("blockDevices"), config.BlockDevices),
	)
	if s := searchFor(config.AMI); s.ids == nil && s.filters == nil {
		errs = append(errs, field.Required(path.Child("ami"), "give an id or filters"))
	}
	for i, balancer := range config.LoadBalancers {
		if kinds := []mapiv1.AWSLoadBalancerType{mapiv1.ClassicLoadBalancerType, mapiv1.NetworkLoadBalancerType}; !slices.Contains(kinds, balancer.Type) {
			errs = append(errs, field.NotSupported(path.Child("loadBalancers").Index(i).Child("type"), balancer.Type, kinds))
		}
	}
	if len(errs) > 0 {
		return misconfigured("%v", errs.ToAggregate())
	}
	return nil
}

func validateMarket(path *field.Path, config *mapiv1.AWSMachineProviderConfig) field.ErrorList {
	errs := oneOf(path.Child("marketType"), config.MarketType, marketTypes)
	reservation := config.CapacityReservationID
	switch path := path.Child("capacityReservationId"); {
	case reservation == "" && config.MarketType == mapiv1.MarketTypeCapacityBlock:
		errs = append(errs, field.Required(path, "marketType CapacityBlock needs one"))
	case reservation != "" && !reservationID.MatchString(reservation):
		errs = append(errs, field.Invalid(path, reservation, "must be cr- and 17 hexadecimal digits"))
	case reservation != "" && marketOf(config) == mapiv1.MarketTypeSpot:
		errs = append(errs, field.Forbidden(path, "a spot instance cannot use a reservation"))
	}
	if config.SpotMarketOptions != nil && marketOf(config) != mapiv1.MarketTypeSpot {
		errs = append(errs, field.Forbidden(path.Child("spotMarketOptions"), "needs marketType Spot, or none"))
	}
	return errs
}

func validatePlacement(path *field.Path, config *mapiv1.AWSMachineProviderConfig) field.ErrorList {
	errs := oneOf(path.Child("placement", "tenancy"), config.Placement.Tenancy, tenancies)
	if partition := lo.EmptyableToPtr(aws.ToInt32(config.PlacementGroupPartition)); partition != nil {
		errs = append(errs, within(path.Child("placementGroupPartition"), partition, 1, 7)...)
		if config.PlacementGroupName == "" {
			errs = append(errs, field.Required(path.Child("placementGroupName"), "placementGroupPartition needs one"))
		}
	}
	if config.Placement.Host != nil {
		errs = append(errs, validateHost(path.Child("placement", "host"), config.Placement)...)
	}
	return errs
}

func validateHost(path *field.Path, placement mapiv1.Placement) field.ErrorList {
	affinity, host := ptr.Deref(placement.Host.Affinity, ""), placement.Host.DedicatedHost
	errs := oneOf(path.Child("affinity"), affinity, affinities)
	if placement.Tenancy != mapiv1.HostTenancy {
		errs = append(errs, field.Forbidden(path, "needs placement.tenancy host"))
	}
	path = path.Child("dedicatedHost")
	if host == nil {
		if affinity == mapiv1.HostAffinityDedicatedHost {
			errs = append(errs, field.Required(path, "affinity DedicatedHost needs one"))
		}
		return errs
	}
	switch strategy := ptr.Deref(host.AllocationStrategy, ""); strategy {
	case "", mapiv1.AllocationStrategyUserProvided:
		if !hostID.MatchString(host.ID) {
			errs = append(errs, field.Invalid(path.Child("id"), host.ID, "must be h- and 8 or 17 hexadecimal digits"))
		}
	case mapiv1.AllocationStrategyDynamic:
		if host.ID != "" {
			errs = append(errs, field.Forbidden(path.Child("id"), "allocationStrategy Dynamic chooses the host"))
		}
	default:
		errs = append(errs, field.NotSupported(path.Child("allocationStrategy"), strategy,
			[]mapiv1.AllocationStrategy{mapiv1.AllocationStrategyDynamic, mapiv1.AllocationStrategyUserProvided}))
	}
	return errs
}

func validateBlockDevices(path *field.Path, devices []mapiv1.BlockDeviceMappingSpec) (errs field.ErrorList) {
	hasRoot := false
	for i, device := range devices {
		if device.EBS == nil {
			continue
		}
		if aws.ToString(device.DeviceName) == "" {
			if hasRoot {
				errs = append(errs, field.Required(path.Index(i).Child("deviceName"), "only the root device may go without"))
			}
			hasRoot = true
		}
		ebs := path.Index(i).Child("ebs")
		errs = slices.Concat(errs,
			within(ebs.Child("volumeSize"), device.EBS.VolumeSize, 0, math.MaxInt32),
			within(ebs.Child("iops"), device.EBS.Iops, 0, math.MaxInt32),
			within(ebs.Child("throughputMib"), throughput(device.EBS), 125, 2000))
	}
	return errs
}

// oneOf accepts the keys of a translation table, and the empty value.
func oneOf[K ~string, V any](path *field.Path, value K, table map[K]V) field.ErrorList {
	if _, known := table[value]; known || value == "" {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, slices.Sorted(maps.Keys(table)))}
}

func within[N int32 | int64](path *field.Path, value *N, low, high N) field.ErrorList {
	if value == nil || (*value >= low && *value <= high) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, *value, validation.InclusiveRangeError(int(low), int(high)))}
}
