package hints

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// The hints are renewed this often, and sooner after a failure.
const renewal, afterFailure = 5 * time.Minute, 30 * time.Second

var (
	anchorKey   = client.ObjectKey{Namespace: keys.DefaultCAPINamespace, Name: keys.AnchorName}
	errNoAnchor = errors.New("there is no anchor")
)

// Publisher keeps the hints. It is a controller of its own, so that nothing of Cluster API can hold up a launch.
type Publisher struct {
	Store         *store.Store
	Provider      *cloud.Provider
	MAPINamespace string
}

// Register adds the controller to the manager.
func (p *Publisher) Register(mgr ctrl.Manager) error {
	theOne := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: anchorKey}}
	})
	hardened := func(obj client.Object) bool { return tokensOf(*obj.(*mapiv1.Machine)) == required }
	news := predicate.NewPredicateFuncs(hardened)
	news.UpdateFunc = func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.GetAnnotations()[keys.MetadataOptionsAnnotation], e.ObjectNew.GetAnnotations()[keys.MetadataOptionsAnnotation]
		return before != after && hardened(e.ObjectOld) != hardened(e.ObjectNew)
	}
	newTemplate := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !equality.Semantic.DeepEqual(e.ObjectOld.(*mapiv1.MachineSet).Spec.Template.Spec.ProviderSpec, e.ObjectNew.(*mapiv1.MachineSet).Spec.Template.Spec.ProviderSpec)
	}}
	return ctrl.NewControllerManagedBy(mgr).Named("launch-hints").
		Watches(&mapiv1.MachineSet{}, theOne, builder.WithPredicates(newTemplate)).
		Watches(&mapiv1.Machine{}, theOne, builder.WithPredicates(news)).
		WatchesRawSource(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			q.Add(reconcile.Request{NamespacedName: anchorKey}) // All sets may have been retired.
			return nil
		})).
		Complete(p)
}

// Reconcile renews all hints. Those that no set asks for any more may serve a retired one.
func (p *Publisher) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	sets := &mapiv1.MachineSetList{}
	if err := p.Store.List(ctx, sets, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	err := p.publish(ctx, func(s survey) (err error) {
		for _, key := range lo.Keys(s.hints) {
			if strings.HasPrefix(key, groupsPrefix) {
				err = cmp.Or(err, s.groups(ctx, key))
			}
		}
		for i := range sets.Items {
			err = cmp.Or(err, s.set(ctx, &sets.Items[i]))
		}
		return err
	})
	if err == nil {
		return reconcile.Result{RequeueAfter: renewal}, nil
	}
	if !errors.Is(err, errNoAnchor) {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot renew all launch hints")
	}
	return reconcile.Result{RequeueAfter: afterFailure}, nil
}

// PublishFor makes sure of one set's hints. Without an anchor no handover begins, so that is no error.
func (p *Publisher) PublishFor(ctx context.Context, set *mapiv1.MachineSet) error {
	err := p.publish(ctx, func(s survey) error { return s.set(ctx, set) })
	return lo.Ternary(errors.Is(err, errNoAnchor), nil, err)
}

// publish stores what it has learnt even if some look-up has failed.
func (p *Publisher) publish(ctx context.Context, look func(survey) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		anchor := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "cluster.x-k8s.io/v1beta2", Kind: "Machine"}}
		if err := p.Store.Live.Get(ctx, anchorKey, anchor); err != nil {
			return lo.Ternary(apierrors.IsNotFound(err) || meta.IsNoMatchError(err), errNoAnchor, err)
		}
		// CAPA acts in the account and the region of the default credentials.
		aws, err := p.Provider.Connect(ctx, &metav1.ObjectMeta{Namespace: p.MAPINamespace}, mapiv1.ProviderSpec{Value: &runtime.RawExtension{Raw: []byte("{}")}})
		machines := &mapiv1.MachineList{}
		if err := cmp.Or(err, p.Store.List(ctx, machines, client.UnsafeDisableDeepCopy)); err != nil {
			return err
		}
		stored := parse(anchor.Annotations[keys.HintsAnnotation])
		s := survey{maps.Clone(stored), aws, machines.Items}
		s.account(ctx)
		if err = look(s); maps.Equal(stored, s.hints) {
			return err
		}
		before := anchor.DeepCopy()
		metav1.SetMetaDataAnnotation(&anchor.ObjectMeta, keys.HintsAnnotation, s.hints.String())
		return cmp.Or(p.Store.Patch(ctx, anchor, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})), err)
	})
}
