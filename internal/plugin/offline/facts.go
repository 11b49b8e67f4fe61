package offline

import (
	"cmp"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// facts takes each fact from the flags, else from an Infrastructure or AWSCluster in the input, else from the object.
func (in *input) facts(object *manifest.Object) (*cluster.Facts, convert.Findings) {
	var status configv1.AWSPlatformStatus
	name := clusterOf(object)
	if found := in.near(object, schema.GroupKind{Group: configv1.GroupName, Kind: "Infrastructure"}, process.InfrastructureName); found != nil {
		infrastructure := found.Object.(*configv1.Infrastructure).Status
		name = cmp.Or(infrastructure.InfrastructureName, name)
		if platform := infrastructure.PlatformStatus; platform != nil && platform.AWS != nil {
			status = *platform.AWS
		}
	}
	name = cmp.Or(in.ClusterName, name)

	aws := convert.AWS{SameCredentials: in.sameCredentials}
	if found := in.near(object, schema.GroupKind{Group: awsv1.GroupVersion.Group, Kind: "AWSCluster"}, name); found != nil {
		aws.AWSCluster = found.Object.(*awsv1.AWSCluster)
	}
	if status.Region = cmp.Or(in.Region, status.Region); status.Region != "" {
		aws.Status = &status
	}

	var missing convert.Findings
	if name == "" && in.ForOutput {
		missing = append(missing, convert.Finding{
			Severity: convert.Blocker, Code: CodeUnknownCluster, Path: "metadata.labels[" + mapiv1.MachineClusterIDLabel + "]",
			Message: "the manifest does not say which cluster it is for", WayOut: "pass --cluster-name with the Infrastructure's status.infrastructureName",
		})
	}
	facts := &cluster.Facts{Name: cmp.Or(name, "cluster"), MAPINamespace: in.MAPINamespace, CAPINamespace: in.CAPINamespace}
	facts.Converter = convert.New(convert.Cluster{Name: facts.Name, MAPINamespace: in.MAPINamespace, CAPINamespace: in.CAPINamespace}, aws)
	return facts.Within(in.Limits), missing
}

func (in *input) sameCredentials(secret string) (bool, error) {
	if slices.Contains(in.SameCredentials, secret) {
		return true, nil
	}
	return false, fmt.Errorf("there is no cluster to read it from (if they match, pass --same-credentials %s)", secret)
}

func clusterOf(object *manifest.Object) string {
	own := object.GetLabels()[mapiv1.MachineClusterIDLabel]
	switch o := object.Object.(type) {
	case *mapiv1.MachineSet:
		return cmp.Or(o.Spec.Template.Labels[mapiv1.MachineClusterIDLabel], own)
	case *clusterv1.MachineSet:
		return o.Spec.ClusterName
	case *clusterv1.Machine:
		return o.Spec.ClusterName
	}
	return own
}
