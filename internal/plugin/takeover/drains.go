package takeover

import (
	"context"
	"path"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Machines that stay under Cluster API must still be drained after an uninstall. So the anchor stays, and with it the
// objects of the manifests that have this label.
const lastingLabel = "machine-handover.io/outlives-uninstall"

func isLasting(obj client.Object) bool { return labels.Set(obj.GetLabels()).Has(lastingLabel) }

// ControlPlaneMirrors returns the Machines and AWSMachines with which earlier releases mirrored the control plane.
func ControlPlaneMirrors(ctx context.Context, c client.Reader) ([]client.Object, error) {
	t, err := readTraces(ctx, c, nil, true)
	return t.controlPlaneMirrors(), err
}

func (t traces) controlPlaneMirrors() []client.Object {
	names := sets.New[string]()
	for _, obj := range t.machineAPI {
		if _, isMachine := obj.(*mapiv1.Machine); isMachine && keys.OwningSet(obj) == nil && (&pair.Pair{Kind: pair.Machine, MAPI: obj}).Unmirrored() {
			names.Insert(obj.GetName())
		}
	}
	return where(t.clusterAPI, func(obj client.Object) bool {
		return obj.GetObjectKind().GroupVersionKind().Kind != string(pair.MachineSet) && names.Has(obj.GetName()) && safety.PausedByUs(obj)
	})
}

// keepDrains plans what leaves drains switched on, with nothing that stock could take for a mirror of the control
// plane. It returns no step for a cluster whose drains we never switched on.
func (s *Survey) keepDrains(ctx context.Context, c *fleet.Connection, t traces, manifests []client.Object, dryRun bool) (steps []Step, err error) {
	// Stock passes a mirror's deletion on to the real Machine.
	mirrors := lo.Ternary(s.stockMayMigrate(), nil, t.controlPlaneMirrors())
	stored, found := lo.Find(t.clusterAPI, func(obj client.Object) bool { return obj.GetName() == anchor.Name })
	anchored := found && pair.Present(stored) && labels.Set(stored.GetLabels()).Has(clusterv1.MachineControlPlaneLabel)
	if !anchored && len(mirrors) == 0 {
		return nil, nil
	}
	if steps, _, err = planManifests(ctx, c.Client, where(manifests, isLasting)); !anchored {
		steps = append(steps, createAnchor(c))
	}
	return append(steps, each(mirrors, "control-plane mirror", "delete, and leave the real Machine", func(ctx context.Context, c client.Client, obj client.Object) error {
		if dryRun {
			return nil // Our policies would warn of what they still take for a mirror.
		}
		return driver.Remove(ctx, c, obj)
	})), err
}

func (s *Survey) stockMayMigrate() bool {
	return slices.ContainsFunc(s.deployments, func(d *appsv1.Deployment) bool {
		return d.Namespace == capiNamespace && len(stockcontrollers.RivalsIn(d)) > 0
	}) ||
		slices.ContainsFunc(s.livePods(), func(pod *corev1.Pod) bool {
			return pod.Namespace == capiNamespace && len(stockcontrollers.Rivals(pod.Spec.Containers)) > 0
		})
}

func createAnchor(connection *fleet.Connection) Step {
	return Step{Object: "Machine " + path.Join(capiNamespace, anchor.Name), Change: "create", write: func(ctx context.Context, c client.Client) error {
		f, err := connection.Read(ctx)
		if err != nil {
			return err
		} else if err := f.Facts.MissingCluster(); err != nil {
			return err
		}
		return anchor.Keeper{Client: c, Provider: connection.Platform.Provider(), MAPINamespace: mapiNamespace}.Keep(ctx, f.Facts.Cluster)
	}}
}
