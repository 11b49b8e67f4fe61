package handover

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/mapi"
	"github.com/machine-handover/machine-handover/internal/pair"
)

// checkMembers makes sure that both sides of a set count the same Machines. If they did not, the target would launch
// or delete some as soon as it is in charge.
func checkMembers(set *pair.Pair, target pair.Side) *Obstacle {
	var found *Obstacle
	for _, member := range set.Members {
		found = worst(found, checkMember(set, member, target))
	}
	return found
}

func checkMember(set, member *pair.Pair, target pair.Side) *Obstacle {
	if pair.Deleting(member.MAPI) || pair.Deleting(member.CAPI) {
		return waiting("member %s is being deleted", member.Name)
	}
	if why := syncFailure(member); why != "" {
		return refused("member %s cannot be mirrored: %s", member.Name, why)
	}
	for _, side := range pair.Sides {
		if member.On(side) == nil {
			return missingCounterpart(member, side)
		}
	}
	for _, side := range pair.Sides {
		machine := member.On(side)
		switch isMirror := member.IsMirror(side); {
		case isMirror && (set.On(side) == nil || !metav1.IsControlledBy(machine, set.On(side))):
			return mirroring("the %s mirror of member %s does not belong to its set yet", side, member.Name)
		case !set.Counts(side, machine):
			return mirroring("the %s set does not select member %s: its labels must match %s", side, member.Name, set.Selector(side))
		case isMirror && !pair.PauseAcknowledged(machine):
			return mirroring("the %s mirror of member %s does not report Paused=True yet", side, member.Name)
		}
	}
	if target == pair.CAPI && member.Leader() == pair.CAPI {
		return checkForced(member, member.CAPI.(*clusterv1.Machine))
	}
	return nil
}

func missingCounterpart(member *pair.Pair, side pair.Side) *Obstacle {
	if member.On(mapi.Other(side)) != nil {
		_, err := member.Convert(side)
		if _, blocked := errors.AsType[*pair.BlockedError](err); blocked {
			return refused("member %s cannot be mirrored: %v", member.Name, err)
		}
	}
	return mirroring("member %s has no %s counterpart yet", member.Name, side)
}
