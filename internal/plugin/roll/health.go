package roll

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// lastingError is how long a new Machine may report an error that its controller will try again.
const lastingError = 15 * time.Second

func (j *job) isReady(ctx context.Context, surge *pair.Pair) bool {
	node, _ := j.fleet.Node(ctx, surge.NodeName()) // Without the right to see it, the wait times out and says for what.
	return fleet.IsReady(node) && !node.Spec.Unschedulable
}

// failureOf returns why a new Machine is given up, or nil.
func (j *job) failureOf(ctx context.Context, surge *pair.Pair) error {
	now, trouble := j.fleet.Now(), fleet.Failure(surge)
	if trouble == nil {
		delete(j.troubled, surge.Name)
	} else {
		j.troubled[surge.Name] = cmp.Or(j.troubled[surge.Name], now)
	}
	machine, ofMAPI := surge.MAPI.(*mapiv1.Machine)
	final := fleet.Lost(surge) || ofMAPI && lo.FromPtr(machine.Status.Phase) == mapiv1.PhaseFailed
	switch {
	case trouble != nil && (final || now.Sub(j.troubled[surge.Name]) > lastingError):
		return fmt.Errorf("the new Machine %s has failed. %w", surge.Name, trouble)
	case !j.isReady(ctx, surge) && now.Sub(fleet.Object(surge).GetCreationTimestamp().Time) > j.NodeTimeout:
		return fmt.Errorf("the new Machine %s has no ready Node after %s: see its instance's console, and oc get csr", surge.Name, j.NodeTimeout)
	}
	return nil
}

// heldBy says what a deleting Machine's controller waits for, if it says.
func heldBy(old *pair.Pair) string {
	var message string
	switch machine := old.On(fleet.InCharge(old)).(type) {
	case *clusterv1.Machine:
		message = lo.FromPtr(meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition)).Message
	case *mapiv1.Machine:
		for _, kind := range []mapiv1.ConditionType{mapiv1.MachineTerminable, mapiv1.MachineDrained} {
			if mapi.ConditionIs(machine, kind, corev1.ConditionFalse) {
				message = mapi.Condition(machine, kind).Message
			}
		}
	}
	return lo.Ternary(message == "", "", ": "+strings.Join(strings.Fields(message), " "))
}
