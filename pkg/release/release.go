// Package release says what differs between OpenShift's releases, as far as Machines are concerned.
//
// The controllers ask the API server for its Limits and never look at a version. Of serves when there is nobody to ask:
// for files, and for a cluster whose feature gate is still off.
package release

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// The oldest and newest releases that the controllers are known to run on.
const (
	Oldest = "4.21"
	Newest = "5.0"
)

// Feature is something that a cluster has from some release on.
type Feature int

// The features.
const (
	// DedicatedHosts are an AWSMachine's hostID and hostAffinity.
	DedicatedHosts Feature = iota
	// ReservationPreference is an AWSMachine's capacityReservationPreference.
	ReservationPreference
	// ClusterAPIV1Beta2 is the version of Cluster API that conversion writes. The controllers cannot do without it.
	ClusterAPIV1Beta2
	// CPUOptions are an AWSMachine's cpuOptions.
	CPUOptions
	// HostAllocation is an AWSMachine's dynamicHostAllocation.
	HostAllocation
	// SynchronizedAPI is Machine API's status.synchronizedAPI.
	SynchronizedAPI
	// ManyAddresses is room for 256 addresses in the status of Cluster API's Machine, rather than 32.
	ManyAddresses
	// Taints are those of Cluster API's Machine. 4.22 has the field, but its webhook denies any value.
	Taints
	// SelectorStatus is status.labelSelector of Machine API's MachineSet. Patch releases of 4.21 and 4.22 have had it
	// since June 2026, which only the schema shows: Of goes by a release's first version.
	SelectorStatus
	// MetadataIPv6 is an AWSMachine's instanceMetadataOptions.httpProtocolIpv6.
	MetadataIPv6
	// PrimaryIPv6 is an AWSMachine's assignPrimaryIPv6.
	PrimaryIPv6
	// NestedVirtualization is an AWSMachine's cpuOptions.nestedVirtualization.
	NestedVirtualization
	// AnyHostByDefault is the value default, rather than host, for an AWSMachine that leaves out hostAffinity.
	AnyHostByDefault
)

var features = [...]struct{ name, since string }{
	DedicatedHosts:        {"dedicated hosts", "4.20"},
	ReservationPreference: {"capacityReservationPreference", "4.20"},
	ClusterAPIV1Beta2:     {"cluster.x-k8s.io/v1beta2", "4.21"},
	CPUOptions:            {"cpuOptions", "4.21"},
	HostAllocation:        {"dynamicHostAllocation", "4.21"},
	SynchronizedAPI:       {"status.synchronizedAPI", "4.22"},
	ManyAddresses:         {"more than 32 addresses", "4.22"},
	Taints:                {"taints", "5.0"},
	SelectorStatus:        {"status.labelSelector", "5.0"},
	MetadataIPv6:          {"httpProtocolIpv6", "5.0"},
	PrimaryIPv6:           {"assignPrimaryIPv6", "5.0"},
	NestedVirtualization:  {"nestedVirtualization", "5.0"},
	AnyHostByDefault:      {"the default hostAffinity", "5.0"},
}

func (f Feature) String() string { return features[f].name }

// Since returns the first release that has the feature.
func (f Feature) Since() string { return features[f].since }

// Limits are the features that a cluster lacks. The zero value is the newest release.
type Limits struct{ lacking [len(features)]bool }

// Lacks reports whether the cluster is without the feature.
func (l Limits) Lacks(f Feature) bool { return l.lacking[f] }

// Without returns the Limits of a cluster that lacks these features too.
func (l Limits) Without(more ...Feature) Limits {
	for _, f := range more {
		l.lacking[f] = true
	}
	return l
}

// Lacking lists the features that the cluster is without.
func (l Limits) Lacking() (lacking []Feature) {
	for f, lacks := range l.lacking {
		if lacks {
			lacking = append(lacking, Feature(f))
		}
	}
	return lacking
}

// Of returns the Limits of an OpenShift version, such as 4.21 or 4.22.3.
func Of(openshift string) (Limits, error) {
	v, err := version.ParseGeneric(openshift)
	if err != nil || v.Major() < 4 {
		return Limits{}, fmt.Errorf("%q is not an OpenShift version: write it like %s", openshift, Oldest)
	}
	if v.AtLeast(version.MajorMinor(4, 23)) && v.Major() == 4 {
		v = version.MajorMinor(5, 0) // Two names for one release.
	}
	var limits Limits
	for f, feature := range features {
		limits.lacking[f] = v.LessThan(version.MustParseGeneric(feature.since))
	}
	return limits, nil
}

// Unsupported returns why the controllers cannot run on such a cluster, or nil.
func (l Limits) Unsupported() error {
	if !l.Lacks(ClusterAPIV1Beta2) {
		return nil
	}
	return fmt.Errorf("they need %s, which OpenShift serves from %s on: upgrade the cluster first", ClusterAPIV1Beta2, ClusterAPIV1Beta2.Since())
}
