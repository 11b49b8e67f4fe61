package process

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// Gathered is for the news that a set and its members have of each other. It waits a moment, so that a burst costs one
// pass. Without that, the members' passes take a tenth of the time of their set's handover.
func Gathered(concerned handler.MapFunc) handler.Funcs {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	enqueue := func(q queue, requests []ctrl.Request) {
		for _, request := range requests {
			q.AddAfter(request, 250*time.Millisecond)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { enqueue(q, concerned(ctx, e.Object)) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			enqueue(q, append(concerned(ctx, e.ObjectOld), concerned(ctx, e.ObjectNew)...))
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { enqueue(q, concerned(ctx, e.Object)) },
	}
}
