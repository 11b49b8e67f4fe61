package machineset

import (
	"context"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
)

// takeLastLook vouches for the template, in the status that acknowledges the pause.
func (p *pass) takeLastLook(ctx context.Context) {
	var objection *cloud.Objection
	aws, err := p.provider.Connect(ctx, p.set, p.set.Spec.Template.Spec.ProviderSpec)
	if err == nil {
		_ = wait.PollUntilContextTimeout(ctx, time.Second, authority.LastLookLimit, true, func(ctx context.Context) (bool, error) {
			if objection, err = aws.Afresh().LaunchObjection(ctx); err == nil {
				err = p.hints.PublishFor(ctx, p.set)
			}
			return err == nil, nil
		})
	}
	authority.Vouch(p.set, objection, err)
}

// A set is looked at again after this long, and sooner while a verdict holds it back.
const vouchInterval, whileObjecting = 10 * time.Minute, 10 * time.Second

// Voucher says beforehand what the last look would. It is a controller of its own so that scaling never waits for AWS.
type Voucher struct {
	Store    *store.Store
	Provider *cloud.Provider
}

// Register adds the controller to the manager.
func (v Voucher) Register(mgr ctrl.Manager) error {
	resumed := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return authority.Active(e.ObjectNew) && !authority.Active(e.ObjectOld) }}
	return ctrl.NewControllerManagedBy(mgr).Named("machineset-adoptable").
		For(&mapiv1.MachineSet{}, builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, resumed))).Complete(v)
}

// Reconcile looks at one set under Machine API.
func (v Voucher) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set := &mapiv1.MachineSet{}
	if err := v.Store.Get(ctx, request.NamespacedName, set); err != nil || !authority.Active(set) || set.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var objection *cloud.Objection
	aws, err := v.Provider.Connect(ctx, set, set.Spec.Template.Spec.ProviderSpec)
	if err == nil && mapi.Condition(set, mapi.AdoptableCondition) != nil {
		aws = aws.Afresh()
	}
	if err == nil {
		objection, err = aws.LaunchObjection(ctx)
	}
	vouched := set.DeepCopy()
	authority.Vouch(vouched, objection, err)
	var again store.Timer
	if again.After(vouchInterval); objection.Stands() || err != nil && authority.Verdict(vouched) != "" {
		again.After(whileObjecting)
	}
	return again.Result(v.Store.SaveStatus(ctx, set, vouched))
}
