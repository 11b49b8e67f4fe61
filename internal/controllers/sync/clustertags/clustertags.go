// Package clustertags passes the Infrastructure's resourceTags on to the provider's cluster object. From there they
// reach every instance under Cluster API, with no edit to a set or a template.
package clustertags

import (
	"context"

	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Setup adds the controller.
func Setup(mgr ctrl.Manager, p platform.Platform, capiNamespace string) error {
	theOne := pairwatch.Enqueue(func(context.Context, client.Object) []string { return []string{keys.InfrastructureName} })
	return ctrl.NewControllerManagedBy(mgr).Named("cluster-tags").
		Watches(&configv1.Infrastructure{}, theOne).
		Watches(p.Provider().Cluster.New(), theOne).
		Complete(&reconciler{mgr.GetClient(), p, capiNamespace})
}

type reconciler struct {
	client        client.Client
	platform      platform.Platform
	capiNamespace string
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	infrastructure, cluster := &configv1.Infrastructure{}, r.platform.Provider().Cluster.New()
	if err := r.client.Get(ctx, request.NamespacedName, infrastructure); err != nil || infrastructure.Status.PlatformStatus == nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: r.capiNamespace, Name: infrastructure.Status.InfrastructureName}, cluster); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	tagged := pair.Copy(cluster)
	if r.platform.SetClusterTags(tagged, infrastructure.Status.PlatformStatus); equality.Semantic.DeepEqual(cluster, tagged) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, safety.Patch(ctx, r.client, cluster, tagged)
}
