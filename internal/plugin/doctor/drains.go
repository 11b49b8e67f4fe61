package doctor

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/fitness"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/takeover"
)

const subjectDrains = "drains"

// addDrains says whether Cluster API would drain a Node before it terminates the instance.
func (r *Report) addDrains(ctx context.Context, f *fleet.Fleet, oursAreDue bool) error {
	leftovers, err := takeover.ControlPlaneMirrors(ctx, f.Client)
	if err != nil || f.Facts.Cluster == nil {
		return err
	}
	if len(leftovers) > 0 && !oursAreDue {
		r.add(subjectDrains, Problem, "an earlier release has left mirrors of the control plane. Do not delete them: OpenShift would delete the real Machines too",
			"oc handover install --image REF takes them away safely")
	}
	if !oursAreDue && !f.Facts.Anchored {
		return nil // As OpenShift comes.
	}
	unfit, err := fitness.Examine(ctx, f.Client, f.Client, f.Facts)
	switch {
	case apierrors.IsForbidden(err):
		r.add(subjectDrains, Problem, "cannot tell whether Cluster API may drain a Node: "+err.Error(), "run this as cluster-admin")
	case err != nil:
		return err
	case unfit != nil && unfit.Who == mapi.CAPIManager:
		r.add(subjectDrains, Problem, unfit.Message,
			"oc handover install --image REF grants the rights for a drain. The Secret is OpenShift's: read oc get clusteroperator cluster-api")
	case !cluster.ReachesNodes(f.Facts.Cluster):
		r.add(subjectDrains, Problem, "Cluster API has not connected to the Nodes",
			fmt.Sprintf("read the condition %s of the Cluster %s, and check the Secret %[2]s-kubeconfig", clusterv1.ClusterRemoteConnectionProbeCondition, f.Facts.Name))
	case !f.Facts.Anchored:
		r.add(subjectDrains, Problem, fmt.Sprintf("Cluster API drains no Node, since the Machine %s is missing", anchor.Name),
			"sync creates it: read oc logs -n openshift-machine-api deployment/machine-handover-sync")
	default:
		r.add(subjectDrains, OK, "Cluster API reaches the Nodes, has the anchor, and may drain", "")
	}
	return nil
}
