package mirror

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// Whoever deletes one mirror means its Machine. Whoever deletes a whole kind is tidying up what looks like leftovers,
// and oc does that with one request for each, which admission cannot tell apart. So a deletion waits for others to follow.

// sweepGap is the longest pause between two deletions of one sweep. Timestamps are whole seconds.
const sweepGap = 3 * time.Second

// sweep is the mirrors of one side, as the cache has them.
type sweep struct {
	ctx     context.Context
	cache   client.Reader
	of      *pair.Pair
	side    pair.Side
	mirrors []client.Object
	err     error
}

// unlessSwept holds a mirror instead of forwarding its deletion, if that is part of a sweep. No held mirror is removed
// before all are held, so that the last one is not taken for a single deletion.
func (d *decider) unlessSwept(ctx context.Context, p *pair.Pair, step plan.Step) (plan.Step, error) {
	if p.Kind != pair.Machine || p.Authority() == "" || step.Name != stepForwardDeletion && step.Name != stepRemoveMirror {
		return step, nil
	}
	s := &sweep{ctx: ctx, cache: d.driver.Client, of: p, side: mapi.Other(p.Authority())}
	mirror := p.On(s.side)
	if !pair.Deleting(mirror) || !exposed(p, s.side) || step.Name == stepRemoveMirror && !role.Held(mirror) {
		return step, nil
	}
	s.mirrors, s.err = pair.List(ctx, s.cache, pair.Machine.NewList(s.side), mirror.GetNamespace(), labels.Everything(), client.UnsafeDisableDeepCopy)
	undecided := func(obj client.Object) bool { return pair.Deleting(obj) && !role.Held(obj) }
	recent := func(obj client.Object) bool {
		return pair.Deleting(obj) && time.Since(obj.GetDeletionTimestamp().Time) < sweepGap
	}
	switch {
	case role.Held(mirror) && s.hasOther(undecided), !role.Held(mirror) && (recent(mirror) || s.hasOther(recent)):
		d.again = time.Second
		return plan.Step{WaitingFor: "more deletions"}, s.err
	case !role.Held(mirror) && s.found():
		if repair, err := underRepair(ctx, d.driver.Live, p); repair || err != nil {
			return step, cmp.Or(s.err, err)
		}
		return plan.Step{Name: "Spare", Side: s.side, Writes: plan.Edit(plan.Patch, mirror, func(obj client.Object) { role.Hold(obj) }), Events: []plan.Event{
			notForwarded(p, "other mirrors were deleted at the same moment"),
		}}, s.err
	}
	return step, s.err
}

// found takes any two for a sweep in Cluster API, where nothing has cause to delete a mirror. In Machine API health
// checks and admins' scripts replace several Machines at once, so there it takes all.
func (s *sweep) found() bool {
	return s.hasOther(pair.Deleting) && (s.side == pair.CAPI || !s.hasOther(pair.Present))
}

func (s *sweep) hasOther(matches func(client.Object) bool) bool {
	return slices.ContainsFunc(s.mirrors, func(obj client.Object) bool {
		if obj.GetName() == s.of.Name || !role.Of(obj).Mirrored() || !matches(obj) {
			return false
		}
		other, err := pair.Observe(s.ctx, s.cache, s.of.Facts, pair.Machine, obj.GetName())
		s.err = cmp.Or(s.err, err)
		return err == nil && exposed(other, s.side)
	})
}

// exposed leaves out the mirrors whose deletion has an everyday cause: a set that counts them, or a sick Node.
func exposed(p *pair.Pair, side pair.Side) bool {
	if p.Authority() != mapi.Other(side) || !pair.Present(p.On(p.Authority())) || p.Set != nil && p.Set.Authority() != mapi.Other(side) {
		return false
	}
	return side == pair.CAPI || !retiring(p) && meta.IsStatusConditionTrue(p.CAPI.(*clusterv1.Machine).Status.Conditions, clusterv1.MachineNodeReadyCondition)
}
