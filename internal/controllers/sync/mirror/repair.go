package mirror

import (
	"context"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// underRepair reports whether a health check has cause to delete a Machine API mirror whose Node is ready. A check may
// name any condition, and may find every Node sick at once.
func underRepair(ctx context.Context, live client.Reader, p *pair.Pair) (bool, error) {
	if !p.IsMirror(pair.MAPI) {
		return false, nil
	}
	var checks mapiv1.MachineHealthCheckList
	if err := live.List(ctx, &checks, client.InNamespace(p.MAPI.GetNamespace())); err != nil {
		return false, err
	}
	var node corev1.Node
	if err := live.Get(ctx, client.ObjectKey{Name: p.CAPI.(*clusterv1.Machine).Status.NodeRef.Name}, &node); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return slices.ContainsFunc(checks.Items, func(check mapiv1.MachineHealthCheck) bool {
		selector, err := metav1.LabelSelectorAsSelector(&check.Spec.Selector)
		return err == nil && selector.Matches(labels.Set(p.MAPI.GetLabels())) && hasAny(&node, check.Spec.UnhealthyConditions)
	}), nil
}

func hasAny(node *corev1.Node, unhealthy []mapiv1.UnhealthyCondition) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(has corev1.NodeCondition) bool {
		return slices.ContainsFunc(unhealthy, func(bad mapiv1.UnhealthyCondition) bool { return bad.Type == has.Type && bad.Status == has.Status })
	})
}
