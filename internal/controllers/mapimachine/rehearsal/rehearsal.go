// Package rehearsal does for a rehearsal's Node what takes mapi-machine's rights: it keeps workloads off it, and
// compares its instance with a member's.
package rehearsal

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Register adds two controllers, so that the taint never waits for AWS.
func Register(mgr ctrl.Manager, provider *cloud.Provider, mapiNamespace string) error {
	r := &reconciler{mgr.GetClient(), provider, mapiNamespace}
	add := func(name string, change func(context.Context, *corev1.Node) error) error {
		isRehearsal := predicate.NewPredicateFuncs(func(node client.Object) bool { return keys.IsRehearsal(node) })
		return ctrl.NewControllerManagedBy(mgr).Named(name).For(&corev1.Node{}, builder.WithPredicates(isRehearsal, nodes.IgnoreHeartbeats)).Complete(r.editing(change))
	}
	return errors.Join(add("rehearsal-taint", taint), add("rehearsal-comparison", r.compare))
}

type reconciler struct {
	client    client.Client
	provider  *cloud.Provider
	namespace string
}

func (r *reconciler) editing(change func(context.Context, *corev1.Node) error) reconcile.Func {
	return func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		before := &corev1.Node{}
		if err := r.client.Get(ctx, request.NamespacedName, before); err != nil || !keys.IsRehearsal(before) {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		after := before.DeepCopy()
		if err := change(ctx, after); err != nil || equality.Semantic.DeepEqual(before, after) {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, client.IgnoreNotFound(r.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
	}
}

func taint(_ context.Context, node *corev1.Node) error {
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&keys.RehearsalTaint) }) {
		node.Spec.Taints = append(node.Spec.Taints, keys.RehearsalTaint)
	}
	return nil
}

func (r *reconciler) compare(ctx context.Context, node *corev1.Node) error {
	model, asked := strings.CutPrefix(node.Annotations[keys.ModelAnnotation], keys.ModelPrefix)
	if !asked || lo.HasKey(node.Annotations, keys.ComparisonAnnotation) {
		return nil
	}
	comparison := keys.Comparison{Version: keys.ComparisonVersion}
	var err error
	if comparison.Differences, err = r.provider.Compare(ctx, r.namespace, model, nodes.InstanceID(node.Spec.ProviderID)); cloud.Unanswered(err) {
		return err
	} else if err != nil {
		comparison.Error = err.Error()
	}
	text, err := json.Marshal(comparison)
	node.Annotations[keys.ComparisonAnnotation] = string(text)
	return err
}
