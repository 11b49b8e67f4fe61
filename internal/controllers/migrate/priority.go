package migrate

import (
	"context"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// In plain order of arrival, a whole fleet's requests would all be announced before the first was finished: every
// Machine would be Migrating at once, with its deadline running and its set's Lease held.
const (
	priorityOfNewWork = iota
	// The other members of a set whose Lease is held go next, so that one hold serves them all.
	priorityOfSiblings
	// A handover is finished before another is begun.
	priorityUnderWay
)

// priorityOf is for a pair's next turn. The queue keeps it when an event brings that turn forward.
func priorityOf(p *pair.Pair) int {
	if p.UnderWay() {
		return priorityUnderWay
	}
	return priorityOfNewWork
}

// promoteSiblings moves a set's Machines up the queue when its Lease is taken.
func promoteSiblings(b *builder.Builder, watches *pairwatch.Watches) {
	promote := func(ctx context.Context, lease client.Object, q queue) {
		q.(priorityqueue.PriorityQueue[ctrl.Request]).AddWithOpts(
			priorityqueue.AddOpts{Priority: new(priorityOfSiblings)}, pairwatch.Requests(watches.Under(ctx, pair.Machine, lease))...)
	}
	b.Watches(&coordinationv1.Lease{}, handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { promote(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { promote(ctx, e.ObjectNew, q) },
	}, builder.WithPredicates(pairwatch.Acquired))
}

// queues lets the controller of one kind wake a pair of either.
type queues struct{ byKind sync.Map }

// source learns a controller's queue, which happens before that controller's first reconcile.
func (qs *queues) source(kind pair.Kind) source.Source {
	return source.Func(func(_ context.Context, q queue) error {
		qs.byKind.Store(kind, q)
		return nil
	})
}

func (qs *queues) wake(key requestKey) {
	if q, started := qs.byKind.Load(key.kind); started {
		q.(queue).Add(ctrl.Request{NamespacedName: client.ObjectKey{Name: key.name}})
	}
}
