// Package machine takes a Machine from launch to termination. Launch, Node link and drain are steps of one pass, not
// controllers of their own: they share status writes, and one acknowledgement of a pause covers them all.
package machine

import (
	"context"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/drain"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/metrics"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/internal/process/secrets"
)

// Timings are the periods that an admin can set.
type Timings struct {
	// Resync is how often instances at rest are described.
	Resync time.Duration
	// LaunchTimeout is how long EC2 may take to list an instance that it has launched.
	LaunchTimeout time.Duration
}

// Reconciler is the Machine controller.
type Reconciler struct {
	store         *store.Store
	gate          *authority.Gate
	provider      *cloud.Provider
	tracker       *cloud.Tracker
	drainer       *drain.Drainer
	clock         clock.Clock
	launchTimeout time.Duration

	// notes holds what passes tell later ones. Losing it costs time or a repeated request, never an instance.
	notes *cache.Expiring
	// started is when this process took over.
	started time.Time
}

// New returns a Reconciler.
func New(s *store.Store, provider *cloud.Provider, drainer *drain.Drainer, clock clock.Clock, timings Timings) *Reconciler {
	return &Reconciler{
		store: s, gate: authority.NewGate(s, s.TryStatus, clock), provider: provider, tracker: cloud.NewTracker(timings.Resync),
		drainer: drainer, clock: clock, launchTimeout: timings.LaunchTimeout, notes: cache.NewExpiringWithClock(clock),
	}
}

// Register adds the controller to the manager.
func (r *Reconciler) Register(ctx context.Context, mgr ctrl.Manager) error {
	b, err := authority.NewController(ctx, mgr, &mapiv1.Machine{}, &mapiv1.MachineList{})
	if err != nil {
		return err
	}
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return store.Requests(ctx, r.store, &mapiv1.MachineList{})
	})
	return b.
		Watches(&corev1.Node{}, r.nodeHandler(), builder.WithPredicates(nodes.IgnoreHeartbeats)).
		Watches(secrets.Metadata(), all).
		Watches(&configv1.Infrastructure{}, all).
		Watches(&corev1.ConfigMap{}, all).
		WatchesRawSource(source.Func(r.start)).
		Complete(r)
}

func (r *Reconciler) start(ctx context.Context, q store.Queue) error {
	r.started = r.clock.Now()
	go r.tracker.Run(ctx, passOnAnswer(q))
	return nil
}

// passOnAnswer keeps the resync of a whole fleet behind the passes that someone waits for.
func passOnAnswer(q store.Queue) func(client.ObjectKey, bool) {
	return func(machine client.ObjectKey, routine bool) {
		store.Enqueue(q, reconcile.Request{NamespacedName: machine}, lo.Ternary(routine, handler.LowPriority, 0))
	}
}

// nodeHandler also has the instance described when its Node fails or goes: that is how a termination first shows.
func (r *Reconciler) nodeHandler() handler.Funcs {
	enqueue := func(ctx context.Context, q store.Queue, node client.Object, suspect bool) {
		machines, err := nodes.Machines(ctx, r.store, node.(*corev1.Node))
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot find the Node's Machine", "node", node.GetName())
		}
		for i := range machines {
			request := store.Request(&machines[i])
			if suspect {
				r.tracker.Refresh(request.NamespacedName)
			}
			q.Add(request)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q store.Queue) { enqueue(ctx, q, e.Object, false) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q store.Queue) { enqueue(ctx, q, e.Object, true) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q store.Queue) {
			before, after := nodes.Ready(e.ObjectOld.(*corev1.Node)).Status, nodes.Ready(e.ObjectNew.(*corev1.Node)).Status
			enqueue(ctx, q, e.ObjectNew, before != after && after != corev1.ConditionTrue)
		},
	}
}

// Reconcile makes one pass over a Machine.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	stored := &mapiv1.Machine{}
	if err := r.store.Get(ctx, request.NamespacedName, stored); apierrors.IsNotFound(err) {
		r.gate.Forget(request.Name)
		r.tracker.Forget(request.NamespacedName)
		metrics.ForgetMachine(request.Namespace, request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}

	p := &pass{Reconciler: r, key: request.NamespacedName, stored: stored, machine: stored.DeepCopy()}
	return p.again.Result(r.store.Pass(ctx, stored, p.run, p.saveStatus))
}
