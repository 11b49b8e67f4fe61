package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/pkg/unknownkeys"
)

// DefaultCredentialsSecret is Machine API's usual Secret. Cluster API has an identity of its own in the same account.
const DefaultCredentialsSecret = "aws-cloud-credentials"

const (
	awsConfigKind       = "AWSMachineProviderConfig"
	legacyAWSAPIVersion = "awsproviderconfig.openshift.io/v1beta1"
	defaultUserData     = "worker-user-data"
)

// AWS is the Platform of a cluster on AWS. Every field may be left out; what it would have decided is then assumed or
// reported.
type AWS struct {
	// Status is the Infrastructure's. It gives the region, the IP family and the tags of all instances.
	Status *configv1.AWSPlatformStatus
	// AWSCluster gives the identity, load balancers, subnets and SSH key with which Cluster API launches. With it, results
	// leave out ClusterTags, which belong in its additionalTags.
	AWSCluster *awsv1.AWSCluster
	// SameCredentials says whether a Secret holds what DefaultCredentialsSecret does.
	SameCredentials func(secret string) (bool, error)
}

func (AWS) newInfra(template bool) Object {
	if template {
		return &awsv1.AWSMachineTemplate{TypeMeta: metav1.TypeMeta{APIVersion: awsv1.GroupVersion.String(), Kind: "AWSMachineTemplate"}}
	}
	return &awsv1.AWSMachine{TypeMeta: metav1.TypeMeta{APIVersion: awsv1.GroupVersion.String(), Kind: "AWSMachine"}}
}

func (a AWS) readInfra(s *scope, infra Object, into *capiForm) bool {
	copied := a.newInfra(s.isSet)
	if reflect.TypeOf(infra) != reflect.TypeOf(copied) || awsSpecOf(infra) == nil {
		return false
	}
	switch infra := infra.(type) {
	case *awsv1.AWSMachineTemplate:
		infra.Spec.DeepCopyInto(&copied.(*awsv1.AWSMachineTemplate).Spec)
	case *awsv1.AWSMachine:
		machine := copied.(*awsv1.AWSMachine)
		infra.Spec.DeepCopyInto(&machine.Spec)
		machine.Status.InstanceState = lo.EmptyableToPtr(ptr.Deref(infra.Status.InstanceState, ""))
		// The AWSMachine has the IDs a moment before its Machine does. That moment is nothing to remember.
		into.Spec.ProviderID = cmp.Or(ptr.Deref(infra.Spec.ProviderID, ""), into.Spec.ProviderID)
		setInstanceIDs(&machine.Spec, into.Spec.ProviderID)
		dropHintedGroups(&machine.Spec, infra.Annotations[keys.HintedGroupsAnnotation])
	}
	into.Infra = copied
	setSchemaDefaults(awsSpecOf(copied), s.limits)
	return true
}

func setSchemaDefaults(spec *awsv1.AWSMachineSpec, limits release.Limits) {
	if spec.HostAffinity == nil {
		spec.HostAffinity = ptr.To(anyHost)
		if limits.Lacks(release.AnyHostByDefault) && spec.Tenancy == hostTenancy {
			spec.HostAffinity = ptr.To(sameHost)
		}
	}
	if spec.InstanceMetadataOptions != nil {
		spec.InstanceMetadataOptions.SetDefaults()
	}
}

// launchSpec fills in the default that older releases leave out, so that a template keeps its name through an upgrade.
func (AWS) launchSpec(template Object) any {
	spec := awsSpecOf(template).DeepCopy()
	if spec != nil && spec.InstanceMetadataOptions != nil {
		options := spec.InstanceMetadataOptions
		options.HTTPProtocolIPv6 = cmp.Or(options.HTTPProtocolIPv6, awsv1.InstanceMetadataEndpointStateDisabled)
	}
	return spec
}

// awsSpecOf returns the spec in an AWSMachine or its template, and nil for anything else.
func awsSpecOf(infra Object) *awsv1.AWSMachineSpec {
	if machine, _ := infra.(*awsv1.AWSMachine); machine != nil {
		return &machine.Spec
	}
	if template, _ := infra.(*awsv1.AWSMachineTemplate); template != nil {
		return &template.Spec.Template.Spec
	}
	return nil
}

func setInstanceIDs(spec *awsv1.AWSMachineSpec, providerID string) {
	_, instance := splitProviderID(providerID)
	spec.ProviderID, spec.InstanceID = lo.EmptyableToPtr(providerID), lo.EmptyableToPtr(instance)
}

// splitProviderID reads "aws:///<zone>/<instance>". It returns nothing for an ID that names no instance.
func splitProviderID(providerID string) (zone, instance string) {
	parts := strings.Split(providerID, "/")
	if last := len(parts) - 1; last > 0 && strings.HasPrefix(parts[last], "i-") {
		return parts[last-1], parts[last]
	}
	return "", ""
}

// region returns the cluster's region, or "" if that is not known.
func (a AWS) region() string {
	return cmp.Or(lo.FromPtr(a.Status).Region, a.clusterSpec().Region)
}

var regionOfZone = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+`)

var noAWSCluster awsv1.AWSClusterSpec

func (a AWS) clusterSpec() *awsv1.AWSClusterSpec {
	if a.AWSCluster == nil {
		return &noAWSCluster
	}
	return &a.AWSCluster.Spec
}

// awsScope is a scope with the platform at hand.
type awsScope struct {
	*scope
	AWS
	// root is the path of the providerSpec's value or of the AWSMachineSpec, whichever is the source, with a final dot.
	root string
}

// decode returns nil for a providerSpec that Machine API could not use on AWS.
func (s awsScope) decode(raw []byte) *mapiv1.AWSMachineProviderConfig {
	path := strings.TrimSuffix(s.root, ".")
	if len(raw) == 0 || string(raw) == "null" {
		s.block(CodeInvalidProviderSpec, path, "it is absent", "add an "+awsConfigKind)
		return nil
	}
	config, strays, err := decodeLeniently[mapiv1.AWSMachineProviderConfig](raw)
	// Machine API never reads the kind. What has no image, though, was not meant for AWS.
	if config.Kind != "" && config.Kind != awsConfigKind && reflect.ValueOf(config.AMI).IsZero() {
		s.block(CodeInvalidProviderSpec, s.root+"kind", fmt.Sprintf("%s is not for AWS", config.Kind), "leave it to Machine API")
		return nil
	}
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is && mismatch.Field != "" {
		var document any
		_ = json.Unmarshal(raw, &document) // It has parsed before.
		holds, needs := unknownkeys.Mismatch(mismatch)
		s.block(CodeInvalidProviderSpec, s.root+unknownkeys.Locate(document, mismatch), "Machine API cannot read it, since it holds "+holds, "write "+needs)
		return nil
	} else if err != nil {
		s.block(CodeInvalidProviderSpec, path, "Machine API cannot read it, since it is no object", "write an "+awsConfigKind)
		return nil
	}
	s.reportStrays(s.root, strays)
	return config
}
