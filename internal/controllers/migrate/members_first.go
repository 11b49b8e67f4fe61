package migrate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// membersGrace bounds how long a set lets its members go first.
const membersGrace = 10 * time.Second

// awaitMembers returns how much longer a set waits for the members that are going to Cluster API with it, or 0.
//
// Either order is safe. But a set that has just become active applies its own, stale copy of each member. That
// conflicts with the member's Activate, or puts back the finalizer which that has removed.
func (r *request) awaitMembers(set *pair.Pair, now time.Time) time.Duration {
	if !onItsWay(set) || set.UnderWay() || !slices.ContainsFunc(set.Members, func(member *pair.Pair) bool {
		return onItsWay(member) && !mapi.ConditionIs(member.MAPI, mapi.HandoverCondition, corev1.ConditionFalse)
	}) {
		return 0
	}
	r.yielded = cmp.Or(r.yielded, now)
	return max(0, membersGrace-now.Sub(r.yielded))
}

func onItsWay(p *pair.Pair) bool {
	return p.MAPI != nil && p.State().Requested == pair.CAPI && pending(p)
}
