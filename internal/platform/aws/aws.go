// Package aws is all that sync, migrate and the plugin know of AWS and CAPA, beyond pkg/convert.
package aws

import (
	configv1 "github.com/openshift/api/config/v1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// Platform implements platform.Platform.
type Platform struct{}

const metadataOptions = "instanceMetadataOptions"

var capa = platform.Provider{
	Type: configv1.AWSPlatformType, Name: "CAPA", GroupVersion: awsv1.GroupVersion, AddToScheme: awsv1.AddToScheme,
	Machine: platform.Kind{Name: "AWSMachine", New: func() client.Object { return &awsv1.AWSMachine{} }},
	Cluster: platform.Kind{Name: "AWSCluster", New: func() client.Object { return &awsv1.AWSCluster{} }},
	Template: platform.Kind{
		Name: "AWSMachineTemplate", New: func() client.Object { return &awsv1.AWSMachineTemplate{} },
		NewList: func() client.ObjectList { return &awsv1.AWSMachineTemplateList{} },
	},
	Deployment: "capa-controller-manager", Credentials: "capa-manager-bootstrap-credentials",
	Finalizer: awsv1.MachineFinalizer,
	LastApplied: []string{
		"sigs.k8s.io/cluster-api-provider-aws-last-applied-tags", "sigs.k8s.io/cluster-api-provider-last-applied-tags-on-volumes",
	},
	Identity: []merge.Path{"instanceID", metadataOptions},
	LateDefaults: []platform.LateDefault{
		{Path: option("httpProtocolIpv6"), Sibling: option("httpTokens"), Value: `"disabled"`},
	},
}

func option(name string) merge.Path { return merge.NewPath(metadataOptions, name) }

func (Platform) Provider() *platform.Provider { return &capa }

func (Platform) Conversion(c platform.Cluster) convert.Platform {
	aws := convert.AWS{Status: ptr.Deref(c.Status, configv1.PlatformStatus{}).AWS, SameCredentials: c.SameCredentials}
	aws.AWSCluster, _ = c.Infra.(*awsv1.AWSCluster)
	if c.Region != "" {
		aws.Status = new(ptr.Deref(aws.Status, configv1.AWSPlatformStatus{}))
		aws.Status.Region = c.Region
	}
	return aws
}

func (Platform) ImpliedFields(cluster string) []merge.Fields {
	return []merge.Fields{
		{merge.NewPath("additionalTags", awsv1.ClusterAWSCloudProviderTagKey(cluster)): `"owned"`},
		{
			option("httpEndpoint"): `"enabled"`, option("httpPutResponseHopLimit"): `1`, option("httpTokens"): `"optional"`,
			option("httpProtocolIpv6"): `"disabled"`, option("instanceMetadataTags"): `"disabled"`,
		},
	}
}

func (Platform) InstanceIDs(infra client.Object) []string {
	if machine, is := infra.(*awsv1.AWSMachine); is {
		return []string{ptr.Deref(machine.Spec.ProviderID, ""), ptr.Deref(machine.Spec.InstanceID, "")}
	}
	return nil
}

func (Platform) ForgetInstance(obj client.Object) {
	if machine, is := obj.(*awsv1.AWSMachine); is {
		machine.Spec.ProviderID, machine.Spec.InstanceID = nil, nil
	}
}

// SetClusterTags never removes one. Machine API does not either, and CAPA, which would try, lacks the right on OpenShift.
func (Platform) SetClusterTags(infra client.Object, status *configv1.PlatformStatus) {
	if tags := (convert.AWS{Status: status.AWS}).ClusterTags(); len(tags) > 0 {
		spec := &infra.(*awsv1.AWSCluster).Spec
		spec.AdditionalTags = lo.Assign(spec.AdditionalTags, tags)
	}
}

func (Platform) NewMachine(template client.Object) client.Object {
	return &awsv1.AWSMachine{Spec: *template.(*awsv1.AWSMachineTemplate).Spec.Template.Spec.DeepCopy()}
}
