package convert

import (
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

const ipFamilyPath = "Infrastructure.status.platformStatus.aws.ipFamily"

func (a AWS) fit(generic *scope, infra Object, annotations map[string]string) {
	s, spec := awsScope{generic, a, generic.path("spec.providerSpec.value.")}, awsSpecOf(infra)
	s.fitIPv6(spec, annotations)
	s.fitHost(spec)
	// What Machine API has no field for can only have come from DataAnnotation.
	if s.limits.Lacks(release.NestedVirtualization) {
		if spec.CPUOptions.NestedVirtualization == awsv1.NestedVirtualizationPolicyEnabled {
			s.tooNew(s.blockLaunch, release.NestedVirtualization, dataPath)
		}
		spec.CPUOptions.NestedVirtualization = ""
	}
	if s.limits.Lacks(release.ReservationPreference) {
		if prefersOtherCapacity(spec) {
			s.tooNew(s.blockLaunch, release.ReservationPreference, dataPath)
		}
		spec.CapacityReservationPreference = ""
	}
	if spec.CPUOptions.ConfidentialCompute != "" && s.tooNew(s.blockLaunch, release.CPUOptions, s.root+"cpuOptions") {
		spec.CPUOptions.ConfidentialCompute = ""
	}
}

func (s awsScope) fitIPv6(spec *awsv1.AWSMachineSpec, annotations map[string]string) {
	origin := dataPath
	if s.isDualStack() {
		origin = ipFamilyPath
	}
	if s.limits.Lacks(release.PrimaryIPv6) {
		if ptr.Deref(spec.AssignPrimaryIPv6, "") == awsv1.PrimaryIPv6AssignmentStateEnabled {
			s.tooNew(s.blockLaunch, release.PrimaryIPv6, origin)
		}
		spec.AssignPrimaryIPv6 = nil
	}
	if _, recorded := annotations[keys.MetadataOptionsAnnotation]; recorded {
		origin = entry("metadata.annotations", keys.MetadataOptionsAnnotation)
	}
	if options := spec.InstanceMetadataOptions; options != nil && s.limits.Lacks(release.MetadataIPv6) {
		// This blocks a running instance too. After an upgrade CAPA would enforce its default, and turn the endpoint off.
		if options.HTTPProtocolIPv6 == awsv1.InstanceMetadataEndpointStateEnabled {
			s.tooNew(s.block, release.MetadataIPv6, origin)
		}
		options.HTTPProtocolIPv6 = ""
	}
}

func (s awsScope) fitHost(spec *awsv1.AWSMachineSpec) {
	path := s.root + "placement.host"
	if spec.DynamicHostAllocation != nil && s.tooNew(s.block, release.HostAllocation, path) {
		spec.DynamicHostAllocation = nil
	}
	if spec.HostID != nil && s.tooNew(s.block, release.DedicatedHosts, path) {
		spec.HostID = nil
	}
	switch {
	case s.limits.Lacks(release.DedicatedHosts):
		spec.HostAffinity = nil
	case hasStrayAffinity(spec) && !s.limits.Lacks(release.AnyHostByDefault):
		spec.HostAffinity = ptr.To(anyHost) // A CAPA without that default denies the value in a new object.
	}
}
