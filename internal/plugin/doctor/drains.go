package doctor

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/fitness"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/takeover"
)

const subjectDrains = "drains"

// addDrains says whether Cluster API would drain a Node before it terminates the instance.
func (r *Report) addDrains(ctx context.Context, f *fleet.Fleet, s *takeover.Survey, oursAreDue bool) error {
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
	account := s.DrainingAccount()
	denied, err := fitness.DeniedRights(ctx, f.Client, "system:serviceaccount:"+account.Namespace+":"+account.Name,
		[]string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace})
	var unfit *handover.Obstacle
	if err == nil {
		unfit, err = f.Examine(ctx)
	}
	switch {
	case apierrors.IsForbidden(err):
		r.add(subjectDrains, Problem, "cannot tell whether Cluster API may drain a Node: "+err.Error(), "run this as cluster-admin")
	case err != nil:
		return err
	case len(denied) > 0:
		r.add(subjectDrains, Problem, fmt.Sprintf("no deletion under Cluster API ends, since %s may not %s", account, strings.Join(denied, ", ")),
			"oc handover install --image REF grants that")
	case unfit != nil && unfit.Who == mapi.CAPIManager:
		r.add(subjectDrains, Problem, unfit.Message, "OpenShift's Cluster API operator writes that Secret: read oc get clusteroperator cluster-api")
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
