package migrate

import (
	"context"
	"sync"

	"github.com/samber/lo"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// priorityOf has a handover finished before another is begun. In plain order of arrival, all that have a slot would be
// Migrating at once, with their deadlines running. The queue keeps it when an event brings the pair's turn forward.
func priorityOf(p *pair.Pair) int { return lo.Ternary(p.UnderWay(), 1, 0) }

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
