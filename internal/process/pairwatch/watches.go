package pairwatch

import (
	"context"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/secrets"
)

const (
	// Retries stay frequent: a pair in mid-handover has nobody in charge of it.
	minRetry, maxRetry = 10 * time.Millisecond, 5 * time.Second
	reconcileTimeout   = time.Minute
)

// Controller returns a builder whose requests name pairs of that kind, and which watches all that a pair depends on.
func (w *Watches) Controller(kind pair.Kind) *builder.Builder {
	everyPair := w.EveryPair(kind)
	covered := func(ctx context.Context, lease client.Object) []string {
		return w.names(ctx, kind, []pair.Side{pair.MAPI}, client.MatchingFields{leaseIndex: lease.GetName()})
	}
	b := ctrl.NewControllerManagedBy(w.manager).
		Named(strings.ToLower(string(kind))).
		WithOptions(controller.Options{
			RateLimiter:           BriskRetries(),
			ReconciliationTimeout: reconcileTimeout,
			UsePriorityQueue:      new(true),
		}).
		Watches(kind.Infra(w.Driver.Cluster.Platform).New(), Enqueue(func(ctx context.Context, infra client.Object) []string { return w.usersOf(ctx, kind, infra) })).
		Watches(&coordinationv1.Lease{}, lo.Ternary[handler.EventHandler](kind == pair.Machine, process.Gathered(requests(covered)), Enqueue(covered)), builder.WithPredicates(released)).
		Watches(&configv1.Infrastructure{}, everyPair, builder.WithPredicates(afterStart)).
		Watches(schemas.Metadata(), everyPair, builder.WithPredicates(afterStart, w.crds.Changes())).
		Watches(&clusterv1.Cluster{}, everyPair, builder.WithPredicates(afterStart, predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, connectionChanged))).
		Watches(&clusterv1.Machine{}, everyPair, builder.WithPredicates(afterStart, anchored)).
		Watches(w.Driver.Cluster.Platform.Provider().Cluster.New(), everyPair, builder.WithPredicates(afterStart, predicate.GenerationChangedPredicate{})).
		Watches(secrets.Metadata(), everyPair, builder.WithPredicates(afterStart, predicate.NewPredicateFuncs(func(secret client.Object) bool {
			return secret.GetNamespace() == w.Options.MAPINamespace // Credentials decide what converts.
		})))

	for _, side := range pair.Sides {
		b.Watches(kind.New(side), Enqueue(func(_ context.Context, obj client.Object) []string { return []string{obj.GetName()} }))
		if kind == pair.Machine {
			b.Watches(pair.MachineSet.New(side), process.Gathered(requests(w.possibleMembers)), builder.WithPredicates(mattersToMembers))
		}
	}
	if kind == pair.MachineSet {
		b.Watches(kind.New(pair.CAPI), Enqueue(w.originOfTemplate), builder.WithPredicates(predicate.GenerationChangedPredicate{}))
	}
	return b
}

// EveryPair wakes all pairs of that kind.
func (w *Watches) EveryPair(kind pair.Kind) handler.EventHandler {
	return Enqueue(func(ctx context.Context, _ client.Object) []string { return w.names(ctx, kind, pair.Sides) })
}

// BriskRetries is for work that the fleet's safety waits for.
func BriskRetries() workqueue.TypedRateLimiter[ctrl.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](minRetry, maxRetry)
}

// Enqueue wakes the pairs that a function names.
func Enqueue(names func(context.Context, client.Object) []string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(requests(names))
}

func requests(names func(context.Context, client.Object) []string) handler.MapFunc {
	return func(ctx context.Context, obj client.Object) []ctrl.Request {
		// A pair spans two namespaces, so its request has none.
		return lo.FilterMap(names(ctx, obj), func(name string, _ int) (ctrl.Request, bool) {
			return ctrl.Request{NamespacedName: client.ObjectKey{Name: name}}, name != ""
		})
	}
}

func (w *Watches) names(ctx context.Context, kind pair.Kind, sides []pair.Side, options ...client.ListOption) []string {
	var names []string
	for _, side := range sides {
		objects, err := pair.List(ctx, w.Driver.Client, kind.NewList(side), "", labels.Everything(), append(options, client.UnsafeDisableDeepCopy)...)
		names = append(names, lo.Map(objects, func(obj client.Object, _ int) string { return obj.GetName() })...)
		if err != nil && ctx.Err() == nil {
			w.manager.GetLogger().Error(err, "Cannot list the cache", "kind", kind, "side", side)
		}
	}
	return names
}

// possibleMembers includes every Machine without an owner, since the set may select it.
func (w *Watches) possibleMembers(ctx context.Context, set client.Object) []string {
	return append(w.names(ctx, pair.Machine, pair.Sides, client.MatchingFields{setIndex: set.GetName()}),
		w.names(ctx, pair.Machine, pair.Sides, client.MatchingFields{membership.ControllerIndex: membership.NoController})...)
}

func (w *Watches) usersOf(ctx context.Context, kind pair.Kind, infra client.Object) []string {
	if kind == pair.MachineSet {
		return append(w.names(ctx, kind, []pair.Side{pair.CAPI}, client.MatchingFields{templateIndex: infra.GetName()}), plan.GeneratedFor(infra))
	}
	if owner := metav1.GetControllerOfNoCopy(infra); owner != nil && owner.Kind == string(pair.Machine) {
		return []string{owner.Name}
	}
	return []string{infra.GetName()}
}

// originOfTemplate names the set for which this set's template was generated. Only that one deletes it once it is unused.
func (w *Watches) originOfTemplate(ctx context.Context, set client.Object) []string {
	template := w.Driver.Cluster.Platform.Provider().Template.New()
	if w.Driver.Client.Get(ctx, client.ObjectKey{Namespace: set.GetNamespace(), Name: pair.InfraRef(set).Name}, template) != nil {
		return nil
	}
	return []string{plan.GeneratedFor(template)}
}
