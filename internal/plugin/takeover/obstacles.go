package takeover

import (
	"context"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// GateCommand turns on the feature gate MachineAPIMigration.
const GateCommand = `oc patch featuregate cluster --type=merge -p '{"spec":{"featureSet":"TechPreviewNoUpgrade"}}'`

// Obstacle is why a cluster cannot be taken over or given back.
type Obstacle struct{ Cause, WayOut string }

func (o *Obstacle) Error() string { return o.Cause + ": " + o.WayOut }

// GateIsOff is the one obstacle that every cluster starts with.
var GateIsOff = &Obstacle{"the feature gate MachineAPIMigration is off", "turn it on, which cannot be undone: " + GateCommand}

// Unfit returns the first thing that the cluster lacks for our controllers, or nil. The gate comes after all that would
// make turning it on a mistake.
func (s *Survey) Unfit(f *fleet.Fleet, r fleet.Release) *Obstacle {
	if r.Unsupported != "" {
		return &Obstacle{fmt.Sprintf("the controllers cannot run on %s, which lacks %s", r.Name(), release.ClusterAPIV1Beta2), "upgrade to OpenShift " + release.Oldest + " or later"}
	}
	if s.Version != nil {
		capabilities := s.Version.Status.Capabilities
		for _, needed := range []configv1.ClusterVersionCapability{configv1.ClusterVersionCapabilityMachineAPI, "ClusterAPI"} {
			if slices.Contains(capabilities.KnownCapabilities, needed) && !slices.Contains(capabilities.EnabledCapabilities, needed) {
				return &Obstacle{fmt.Sprintf("the capability %s is off", needed), "add it to the ClusterVersion's spec.capabilities.additionalEnabledCapabilities"}
			}
		}
	}
	const wait = "wait until oc get clusteroperator cluster-api shows it available, and read its conditions if it does not"
	switch {
	case !r.Gated:
		return GateIsOff
	case r.Basis != fleet.BySchemas:
		return &Obstacle{"OpenShift has not installed Cluster API yet", wait}
	case f.Facts.MissingCluster() != nil:
		return &Obstacle{fmt.Sprintf("the Cluster %s/%s is missing or being deleted", f.CAPINamespace, f.Facts.Name), wait}
	}
	return nil
}

// HasStock reports whether any of stock's Deployments is there.
func (s *Survey) HasStock() bool { return len(s.operators())+len(s.controllers()) > 0 }

// MissingStock returns the first of Machine API's parts that is not there, and with gated of Cluster API's too.
func (s *Survey) MissingStock(gated bool) *Obstacle {
	const wayOut = "check oc get clusteroperators. A release that is laid out in another way needs a newer plugin"
	machines, _ := s.withContainer(stockcontrollers.MachineContainer)
	migration, _ := s.withContainer(stockcontrollers.MigrationContainer)
	switch {
	case s.Deployment(mapiNamespace, mapiOperatorName) == nil:
		return &Obstacle{fmt.Sprintf("the Deployment %s/%s is missing", mapiNamespace, mapiOperatorName), wayOut}
	case machines == nil:
		return &Obstacle{fmt.Sprintf("no Deployment in %s has the container %s", mapiNamespace, stockcontrollers.MachineContainer), wayOut}
	case migration == nil && gated:
		return &Obstacle{fmt.Sprintf("no Deployment in %s has the container %s", capiNamespace, stockcontrollers.MigrationContainer), wayOut}
	case s.Version == nil:
		return &Obstacle{"the ClusterVersion is missing", wayOut}
	}
	return nil
}

// Upgrading returns an obstacle during an upgrade, which would stall on the operators that a takeover stops.
func (s *Survey) Upgrading() *Obstacle {
	if history := s.Version.Status.History; len(history) > 1 && history[0].State == configv1.PartialUpdate {
		return &Obstacle{"the cluster is being upgraded to " + history[0].Version, "wait until that has ended"}
	}
	return nil
}

// busy returns an obstacle while work is under way. The two sets of controllers record unfinished work differently, so
// neither should inherit any.
func busy(ctx context.Context, c client.Reader) (*Obstacle, error) {
	r := &reader{ctx: ctx, client: c}
	var work []string
	machineAPI := readMachineAPI(r)
	for _, obj := range machineAPI {
		kind, phase := "MachineSet", ""
		if machine, isMachine := obj.(*mapiv1.Machine); isMachine {
			kind, phase = "Machine", ptr.Deref(machine.Status.Phase, "")
		}
		if mapi.StateOf(obj).Authority == mapi.Migrating {
			phase = string(mapi.Migrating)
		}
		if phase == mapiv1.PhaseProvisioning || phase == mapiv1.PhaseDeleting || phase == string(mapi.Migrating) {
			work = append(work, fmt.Sprintf("%s %s is %s", kind, obj.GetName(), phase))
		}
	}
	for _, obj := range append(readClusterAPI(r), machineAPI...) {
		if value, held := obj.GetLabels()[keys.HeldLabel]; held {
			work = append(work, fmt.Sprintf("%s has the label %s=%s since a restore", obj.GetName(), keys.HeldLabel, value))
		}
	}
	if len(work) == 0 {
		return nil, r.err
	}
	slices.Sort(work)
	return &Obstacle{"work is under way (" + assess.Abridge(work) + ")", "wait for it to end, or pass --even-if-busy"}, nil
}

// unconvertible returns an obstacle if Cluster API runs something with taints. OpenShift's controllers cannot convert
// those, so its mirror would go stale, and new members would get none.
func unconvertible(ctx context.Context, c client.Reader) (*Obstacle, error) {
	r := &reader{ctx: ctx, client: c}
	var tainted []string
	for _, obj := range readMachineAPI(r) {
		if set, isSet := obj.(*mapiv1.MachineSet); isSet && mapi.StateOf(set).Authority == mapi.ClusterAPI &&
			len(set.Spec.Template.Spec.Taints) > 0 && !keys.Accepts(set.Annotations, keys.LossOfMirroring) {
			tainted = append(tainted, set.Name)
		}
	}
	if len(tainted) == 0 {
		return nil, r.err
	}
	return &Obstacle{
		"OpenShift cannot mirror a set with taints, so no health check would see the new members of " + assess.Abridge(tainted),
		"hand them back to Machine API, or list " + keys.LossOfMirroring + " in the annotation " + keys.AcceptLossAnnotation + " of each Cluster API set",
	}, nil
}
