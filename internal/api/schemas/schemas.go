// Package schemas asks the API server's CRDs what the cluster can store. It knows nothing of Cluster API's types.
package schemas

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/release"
)

// The resources whose schemas differ between releases, in the versions that we use.
var (
	MAPIMachines = schema.GroupVersionResource{Group: "machine.openshift.io", Version: "v1beta1", Resource: "machines"}
	MAPISets     = MAPIMachines.GroupVersion().WithResource("machinesets")
	CAPIMachines = schema.GroupVersionResource{Group: "cluster.x-k8s.io", Version: "v1beta2", Resource: "machines"}
	CAPISets     = CAPIMachines.GroupVersion().WithResource("machinesets")
	AWSMachines  = schema.GroupVersionResource{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2", Resource: "awsmachines"}
	AWSTemplates = AWSMachines.GroupVersion().WithResource("awsmachinetemplates")

	// OfMAPI are Machine API's, and OfBoth are all.
	OfMAPI = []schema.GroupVersionResource{MAPIMachines, MAPISets}
	OfBoth = []schema.GroupVersionResource{MAPIMachines, MAPISets, CAPIMachines, CAPISets, AWSMachines, AWSTemplates}
)

// Schema is that of one version of a resource. It has no fields if the CRD does not serve that version.
type Schema struct {
	resource schema.GroupVersionResource
	root     apiextensionsv1.JSONSchemaProps
}

// Read returns nil if there is no such CRD.
func Read(ctx context.Context, reader client.Reader, resource schema.GroupVersionResource) (*Schema, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := reader.Get(ctx, keyOf(resource), crd); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the CRD %s: %w", resource.GroupResource(), err)
	}
	s := &Schema{resource: resource}
	for _, v := range crd.Spec.Versions {
		if v.Name == resource.Version && v.Served && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
			s.root = *v.Schema.OpenAPIV3Schema
		}
	}
	return s, nil
}

func keyOf(resource schema.GroupVersionResource) client.ObjectKey {
	return client.ObjectKey{Name: resource.GroupResource().String()}
}

// Gated reports whether a schema of Machine API has the field that the feature gate MachineAPIMigration brings.
func (s *Schema) Gated() bool { return s.has("spec.authoritativeAPI") }

// Lacking returns the features that this schema would have in the newest release, and has not.
func (s *Schema) Lacking() []release.Feature {
	return slices.Sorted(maps.Keys(lo.PickByValues(s.features(), []bool{false})))
}

// features looks at a Machine's schema and at its template's alike, since an upgrade changes one CRD at a time.
func (s *Schema) features() map[release.Feature]bool {
	spec := "spec."
	if s.resource == CAPISets || s.resource == AWSTemplates {
		spec = "spec.template.spec."
	}
	switch s.resource {
	case MAPIMachines:
		return map[release.Feature]bool{release.SynchronizedAPI: s.has("status.synchronizedAPI")}
	case MAPISets:
		return map[release.Feature]bool{release.SynchronizedAPI: s.has("status.synchronizedAPI"), release.SelectorStatus: s.has("status.labelSelector")}
	case CAPIMachines, CAPISets:
		return map[release.Feature]bool{
			release.ClusterAPIV1Beta2: s.has("spec"),
			release.Taints:            s.has(spec + "taints"),
			release.ManyAddresses:     s.resource == CAPISets || ptr.Deref(s.at("status.addresses").MaxItems, 0) > 32,
		}
	}
	affinity := s.at(spec + "hostAffinity").Default
	return map[release.Feature]bool{
		release.DedicatedHosts:        s.has(spec + "hostID"),
		release.ReservationPreference: s.has(spec + "capacityReservationPreference"),
		release.CPUOptions:            s.has(spec + "cpuOptions"),
		release.HostAllocation:        s.has(spec + "dynamicHostAllocation"),
		release.MetadataIPv6:          s.has(spec + "instanceMetadataOptions.httpProtocolIpv6"),
		release.PrimaryIPv6:           s.has(spec + "assignPrimaryIPv6"),
		release.NestedVirtualization:  s.has(spec + "cpuOptions.nestedVirtualization"),
		release.AnyHostByDefault:      affinity != nil && string(affinity.Raw) == `"default"`,
	}
}

func (s *Schema) has(path string) bool { return s.at(path).Type != "" }

func (s *Schema) at(path string) apiextensionsv1.JSONSchemaProps {
	props := s.root
	for name := range strings.SplitSeq(path, ".") {
		props = props.Properties[name]
	}
	return props
}
