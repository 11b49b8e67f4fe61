package offline

import (
	"cmp"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// facts takes each fact from the flags, else from an Infrastructure or AWSCluster in the input, else from the object.
func (in *input) facts(object *manifest.Object) (*cluster.Facts, convert.Findings) {
	known := platform.Cluster{Region: in.Region, SameCredentials: in.sameCredentials}
	name := clusterOf(object)
	if name == "" && kindOf(object).Kind == string(healthCheckKind) {
		name = in.clusterOfSets(object)
	}
	if found := in.near(object, schema.GroupKind{Group: configv1.GroupName, Kind: "Infrastructure"}, keys.InfrastructureName); found != nil {
		status := found.Object.(*configv1.Infrastructure).Status
		name, known.Status = cmp.Or(status.InfrastructureName, name), status.PlatformStatus
	}
	name = cmp.Or(in.ClusterName, name)
	if found := in.nearInfra(object, in.Platform.Provider().Cluster, name); found != nil {
		known.Infra = found.Object
	}

	var missing convert.Findings
	if name == "" && in.ForOutput {
		missing = append(missing, convert.Finding{
			Severity: convert.Blocker, Code: CodeUnknownCluster, Path: "metadata.labels[" + mapiv1.MachineClusterIDLabel + "]",
			Message: "the manifest does not say which cluster it is for", WayOut: "pass --cluster-name with the Infrastructure's status.infrastructureName",
		})
	}
	source := cluster.Source{Platform: in.Platform, MAPINamespace: in.MAPINamespace, CAPINamespace: in.CAPINamespace}
	return source.Facts(cmp.Or(name, "cluster"), known).Within(in.Limits), missing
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
	case *mapiv1.MachineHealthCheck:
		return cmp.Or(own, o.Spec.Selector.MatchLabels[mapiv1.MachineClusterIDLabel])
	case *clusterv1.MachineHealthCheck:
		return o.Spec.ClusterName
	case *clusterv1.Machine:
		return o.Spec.ClusterName
	}
	return own
}
