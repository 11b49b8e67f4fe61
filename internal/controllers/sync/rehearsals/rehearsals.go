// Package rehearsals deletes the Machine of a rehearsal that has expired, for the plugin may not have lived to do so.
package rehearsals

import (
	"context"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Setup adds the controller.
func Setup(mgr ctrl.Manager) error {
	isRehearsal := predicate.NewPredicateFuncs(func(machine client.Object) bool { return keys.IsRehearsal(machine) })
	return ctrl.NewControllerManagedBy(mgr).Named("rehearsals").
		For(&clusterv1.Machine{}, builder.WithPredicates(isRehearsal)).
		Complete(&reconciler{mgr.GetClient()})
}

type reconciler struct{ client client.Client }

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	machine := &clusterv1.Machine{}
	if err := r.client.Get(ctx, request.NamespacedName, machine); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	expiry, expires := keys.Expiry(machine)
	if !expires || pair.Deleting(machine) || safety.Marked(machine) {
		return ctrl.Result{}, nil
	}
	if left := time.Until(expiry); left > 0 {
		return ctrl.Result{RequeueAfter: left}, nil
	}
	ctrl.LoggerFrom(ctx).Info("Deleting a rehearsal that has expired")
	return ctrl.Result{}, client.IgnoreNotFound(r.client.Delete(ctx, machine, client.Preconditions{UID: &machine.UID, ResourceVersion: &machine.ResourceVersion}))
}
