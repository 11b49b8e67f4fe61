package store

import (
	"cmp"
	"context"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Request asks for a pass over obj.
func Request(obj client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
}

// Queue is a controller's.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Enqueue puts a request ahead of all that have a lower priority. That of an event is 0.
func Enqueue(queue Queue, request reconcile.Request, priority int) {
	queue.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, request)
}

// Requests asks for a pass over each cached object that the options select. The list only gives the kind.
func Requests(ctx context.Context, cache client.Reader, kind client.ObjectList, options ...client.ListOption) []reconcile.Request {
	list := kind.DeepCopyObject().(client.ObjectList)
	listErr := cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	items, err := meta.ExtractList(list)
	if err := cmp.Or(listErr, err); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot list the objects that an event concerns")
	}
	return lo.Map(items, func(item runtime.Object, _ int) reconcile.Request { return Request(item.(client.Object)) })
}
