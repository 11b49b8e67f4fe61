package offline

import (
	"cmp"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// facts takes each fact from the flags, else from the Infrastructure or AWSCluster of the object's cluster.
func (in *input) facts(object *manifest.Object) (*cluster.Facts, convert.Findings) {
	known := platform.Cluster{Region: in.Region, SameCredentials: in.sameCredentials}
	name := clusterOf(object)
	if name == "" && kindOf(object).Kind == string(healthCheckKind) {
		name = in.clusterAround(object.Location) // A Machine API health check seldom names its own.
	}
	name = cmp.Or(in.ClusterName, name)
	if found := in.infrastructureOf(object, name); found != nil {
		name, known.Status = cmp.Or(name, found.Status.InfrastructureName), found.Status.PlatformStatus
	}
	// Its name is the cluster's, so it cannot be another's.
	if found := in.objects[key{"", in.infraKind(in.Platform.Provider().Cluster), name}]; len(found) > 0 {
		known.Infra = found[len(found)-1].Object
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
	case *configv1.Infrastructure:
		return o.Status.InfrastructureName
	}
	return cmp.Or(own, object.GetLabels()[clusterv1.ClusterNameLabel])
}

// ClusterOf returns the cluster that a subject's manifest names, or "".
func ClusterOf(s assess.Subject) string {
	if !s.Exists() {
		return ""
	}
	return clusterOf(&manifest.Object{Object: fleet.Object(s.Root)})
}
