package handover

import (
	"errors"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Check returns what keeps the pair from being handed to the target now, or nil. The Machine API object must exist,
// and a set's members must have been read.
func Check(p *pair.Pair, target pair.Side) *Obstacle {
	return worst(checkSource(p, target), checkMembers(p, target), checkMirror(p, target), checkAdoptable(p, target))
}

// checkSource holds before and during a handover.
func checkSource(p *pair.Pair, target pair.Side) *Obstacle {
	source := mapi.Other(target)
	switch {
	case p.IsControlPlane() && target == pair.CAPI:
		return refused("control-plane Machines stay under MachineAPI: set spec.authoritativeAPI back to MachineAPI")
	case p.On(source) == nil:
		return waiting("there is no %s %s to hand over", source, p.Kind)
	case pair.Deleting(p.MAPI), pair.Deleting(p.CAPI), source == pair.CAPI && pair.Deleting(p.Infra):
		return waiting("the %s is being deleted", p.Kind)
	case p.Clash() != nil:
		return refused("%v", p.Clash())
	case p.Held(pair.MAPI) || p.Held(pair.CAPI):
		return waiting("the %s has been restored, and is still held", p.Kind)
	case plan.Unanswered(p.Rejection):
		return Unanswered(p.Facts, p.Rejection)
	case p.Rejection != nil:
		return refused("%v", p.Rejection)
	}
	if owner := metav1.GetControllerOfNoCopy(p.On(source)); owner != nil && owner.Kind != string(pair.MachineSet) && owner.Kind != "Cluster" {
		return refused("%s %s controls this %s and has no counterpart in %s: remove that owner reference first", owner.Kind, owner.Name, p.Kind, target)
	}
	converted, err := p.Convert(target)
	if _, blocked := errors.AsType[*pair.BlockedError](err); blocked {
		return refused("cannot convert to %s: %v", target, err)
	} else if err != nil {
		return waiting("%v", err)
	}

	if p.Kind == pair.MachineSet {
		return worst(checkSelector(p, converted), checkEndpoint(p, converted))
	}
	return worst(checkInstance(p, source), checkEndpoint(p, converted), checkAdoption(p, target, converted), checkForcedByHandover(p, converted))
}

// checkSelector covers the one field that is never carried.
func checkSelector(p *pair.Pair, converted pair.Converted) *Obstacle {
	set, toMAPI := converted.Object.(*mapiv1.MachineSet)
	if !toMAPI || p.Selector(pair.MAPI).Matches(labels.Set(set.Spec.Template.Labels)) {
		return nil
	}
	return refused("spec.selector (%s) is immutable and does not match the labels of the ClusterAPI template: add them there", p.Selector(pair.MAPI))
}

func checkInstance(p *pair.Pair, source pair.Side) *Obstacle {
	var hasNode bool
	switch machine := p.On(source).(type) {
	case *clusterv1.Machine:
		hasNode = machine.Status.NodeRef.IsDefined()
	case *mapiv1.Machine:
		hasNode = machine.Status.NodeRef != nil
		if ptr.Deref(machine.Status.Phase, "") == mapiv1.PhaseFailed {
			return refused("the Machine has failed: delete it instead")
		}
	}
	switch _, recorded := p.MAPI.GetAnnotations()[keys.MetadataOptionsAnnotation]; {
	case pair.ProviderID(p.On(source)) == "":
		return waiting("the Machine has no instance yet")
	case !hasNode:
		return waiting("the Machine has no Node yet")
	case source == pair.MAPI && !recorded:
		return Silent(mapi.MAPIMachine, "mapi-machine has yet to record the instance's metadata options; check that it is running, and the Machine's Events")
	}
	return nil
}

// checkMirror holds before a handover: the pair is settled, and nobody else has paused it.
func checkMirror(p *pair.Pair, target pair.Side) *Obstacle {
	if err := p.Facts.MissingCluster(); err != nil {
		return mirroring("%v", err).on("")
	}
	if ptr.Deref(p.Facts.Cluster.Spec.Paused, false) {
		return waiting("the Cluster %s is paused: clear its spec.paused", p.Facts.Name)
	}
	if p.On(target) == nil || !p.HasBase(target, p.On(target)) || p.Infra == nil {
		if why := syncFailure(p); why != "" {
			return refused("there is no mirror to hand over to: %s", why)
		}
		return mirroring("sync has yet to mirror this %s; check that it is running", p.Kind)
	}
	if _, known := p.ScaledBeforeRequest(); !known && p.State().HasRequest() && plan.TargetWasScaled(p) {
		return refused("spec.replicas is %d in %s and %d in %s, and nobody saw whether that edit followed the request: give both the count that you want",
			pair.Replicas(p.On(target)), target, pair.Replicas(p.On(mapi.Other(target))), mapi.Other(target))
	}
	if target == pair.CAPI {
		return worst(checkDrains(p.Facts), CheckProbe(p.Facts))
	}
	for _, part := range p.Parts(pair.CAPI) {
		if _, paused := safety.Pause(part); paused && !safety.PausedByUs(part) {
			return pausedByUser(p)
		}
	}
	return nil
}

func pausedByUser(p *pair.Pair) *Obstacle {
	return waiting("someone else has paused the ClusterAPI %s: remove the annotation %s", p.Kind, clusterv1.PausedAnnotation)
}

func syncFailure(p *pair.Pair) string {
	if p.MAPI != nil && mapi.ConditionIs(p.MAPI, mapi.SynchronizedCondition, corev1.ConditionFalse) {
		return mapi.Condition(p.MAPI, mapi.SynchronizedCondition).Message
	}
	return ""
}
