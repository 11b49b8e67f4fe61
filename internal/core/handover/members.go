package handover

import (
	"errors"

	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// checkMembers makes sure that both sides of a set count the same Machines, and that each of them is in step.
func checkMembers(set *pair.Pair, target pair.Side) *Obstacle {
	var found *Obstacle
	if target == pair.MAPI {
		set = withoutLeavers(set)
	}
	for _, member := range set.Members {
		if pair.Deleting(member.MAPI) || pair.Deleting(member.CAPI) {
			// The two APIs differ on whether such a one counts, so there is no census to take yet.
			return waiting("member %s is being deleted", member.Name)
		}
		if member.Held(pair.MAPI) || member.Held(pair.CAPI) {
			return waiting("member %s has been restored, and is still held: see its Events", member.Name)
		}
		found = worst(found, checkMember(set, member, target))
	}
	return worst(found, census(set, target))
}

// withoutLeavers leaves out the members that Cluster API is deleting and that Machine API will not count. A manager that
// is down never finishes with them, and the way back must not depend on it.
func withoutLeavers(set *pair.Pair) *pair.Pair {
	staying := *set
	staying.Members = lo.Reject(set.Members, func(member *pair.Pair, _ int) bool {
		return member.Authority() == pair.CAPI && pair.Deleting(member.CAPI) && !pair.Present(member.MAPI)
	})
	return &staying
}

func checkMember(set, member *pair.Pair, target pair.Side) *Obstacle {
	if why := syncFailure(member); why != "" {
		return refused("member %s cannot be mirrored: %s", member.Name, why)
	}
	for _, side := range pair.Sides {
		if member.On(side) == nil && member.On(mapi.Other(side)) != nil {
			_, err := member.ConvertForMirror(side)
			if _, blocked := errors.AsType[*pair.BlockedError](err); blocked {
				return refused("member %s cannot be mirrored: %v", member.Name, err)
			}
		}
	}
	if why := lag(set, member); why != "" {
		return mirroring("%s", why)
	}
	for _, side := range pair.Sides {
		if member.IsMirror(side) && !safety.PauseAcknowledged(member.On(side)) {
			return mirroring("the %s mirror of member %s does not report Paused=True yet", side, member.Name).on(member.ManagerOf(member.On(side)))
		}
	}
	if target == pair.CAPI && member.Leader() == pair.CAPI {
		return checkForced(member, member.CAPI.(*clusterv1.Machine))
	}
	return nil
}
