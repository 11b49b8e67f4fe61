package pair

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
)

// This file is all that sync and migrate know of the platform, beyond pkg/convert and internal/core/cluster.

const infraMachineFinalizer = awsv1.MachineFinalizer

// infraIdentity are the fields of an infrastructure Machine that describe its instance as it is.
var infraIdentity = []merge.Path{merge.NewPath("spec", "instanceID"), merge.NewPath("spec", "instanceMetadataOptions")}

// impliedInfraFields returns groups of fields that say only what CAPA does when the whole group is unset.
func impliedInfraFields(kind Kind, cluster string) []merge.Fields {
	root := []string{"spec"}
	if kind == MachineSet {
		root = []string{"infrastructureTemplate.spec", "template", "spec"}
	}
	at := func(keys ...string) merge.Path { return merge.NewPath(slices.Concat(root, keys)...) }
	const options = "instanceMetadataOptions"
	return []merge.Fields{
		{at("additionalTags", awsv1.ClusterAWSCloudProviderTagKey(cluster)): `"owned"`},
		{
			at(options, "httpEndpoint"): `"enabled"`, at(options, "httpPutResponseHopLimit"): `1`, at(options, "httpTokens"): `"optional"`,
			at(options, "httpProtocolIpv6"): `"disabled"`, at(options, "instanceMetadataTags"): `"disabled"`,
		},
	}
}

// lateDefaults are defaults that a newer CAPA gives a field which an older one lacks. An upgrade adds them to every
// stored object, with no write and no event, so merges read an absent one as present and never write one.
var lateDefaults = []struct {
	path, sibling merge.Path
	value         string
}{
	{merge.NewPath("spec", "instanceMetadataOptions", "httpProtocolIpv6"), merge.NewPath("spec", "instanceMetadataOptions", "httpTokens"), `"disabled"`},
	{
		merge.NewPath("infrastructureTemplate.spec", "template", "spec", "instanceMetadataOptions", "httpProtocolIpv6"),
		merge.NewPath("infrastructureTemplate.spec", "template", "spec", "instanceMetadataOptions", "httpTokens"), `"disabled"`,
	},
}

func addLateDefaults(fields merge.Fields) {
	for _, d := range lateDefaults {
		if fields[d.sibling] != "" && fields[d.path] == "" {
			fields[d.path] = d.value
		}
	}
}

func leaveLateDefaultsToTheServer(changes merge.Fields) {
	for _, d := range lateDefaults {
		if changes[d.path] == d.value {
			changes[d.path] = ""
		}
	}
}

// InfraKind names the kind's infrastructure object.
func (k Kind) InfraKind() string {
	if k == Machine {
		return "AWSMachine"
	}
	return "AWSMachineTemplate"
}

// NewInfra returns an empty infrastructure object.
func (k Kind) NewInfra() client.Object {
	if k == Machine {
		return &awsv1.AWSMachine{}
	}
	return &awsv1.AWSMachineTemplate{}
}

// NewTemplateList returns an empty list of infrastructure templates.
func NewTemplateList() client.ObjectList { return &awsv1.AWSMachineTemplateList{} }

// NewInfraCluster returns an empty infrastructure cluster.
func NewInfraCluster() client.Object { return &awsv1.AWSCluster{} }

func infraPauseAcknowledged(infra client.Object) bool {
	for _, c := range infra.(*awsv1.AWSMachine).Status.Conditions {
		if c.Type == clusterv1.PausedCondition {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}
