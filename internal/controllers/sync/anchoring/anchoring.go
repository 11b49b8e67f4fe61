// Package anchoring is the controller that keeps the anchor.
package anchoring

import (
	"context"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/fitness"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

// Setup adds the controller.
func Setup(mgr ctrl.Manager, source cluster.Source) error {
	theOne := pairwatch.Enqueue(func(context.Context, client.Object) []string { return []string{anchor.Name} })
	named := builder.WithPredicates(predicate.NewPredicateFuncs(func(machine client.Object) bool { return machine.GetName() == anchor.Name }))
	return ctrl.NewControllerManagedBy(mgr).Named("anchor").
		Watches(&clusterv1.Cluster{}, theOne).
		Watches(&clusterv1.Machine{}, theOne, named).
		Watches(&mapiv1.Machine{}, theOne, named).
		WithOptions(controller.Options{RateLimiter: pairwatch.BriskRetries()}).
		Complete(&reconciler{source: source, keeper: anchor.Keeper{Client: mgr.GetClient(), Provider: source.Platform.Provider(), MAPINamespace: source.MAPINamespace}})
}

type reconciler struct {
	source cluster.Source
	keeper anchor.Keeper
	// owesProbe is set from the anchor's absence until a probe is out, so that check has an answer before any request.
	owesProbe bool
}

func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	facts, err := r.source.Load(ctx)
	if err != nil || facts.Cluster == nil {
		return ctrl.Result{}, err
	}
	if err = r.keeper.Keep(ctx, facts.Cluster); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ctrl.Result{}, nil // The watch is about to bring the newer anchor.
	} else if err != nil {
		return ctrl.Result{}, err
	}
	if !facts.Anchored {
		r.owesProbe = true
	} else if r.owesProbe {
		err = fitness.SendProbe(ctx, r.keeper.Client, facts)
		r.owesProbe = err != nil
	}
	return ctrl.Result{}, err
}
