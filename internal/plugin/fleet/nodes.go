package fleet

import (
	"context"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Node returns the Node of that name, or nil.
func (f *Fleet) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := f.cache.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

// IsReady accepts nil.
func IsReady(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// passingTaint matches those that Kubernetes, the autoscaler and the machine-config operator put on and take off.
var passingTaint = regexp.MustCompile(`^node\.(cloudprovider\.)?kubernetes\.io/|^node\.cluster\.x-k8s\.io/|ClusterAutoscaler$|^UpdateInProgress$`)

// LastingTaints returns a Node's other taints as key=value:effect, sorted.
func LastingTaints(node *corev1.Node) (taints []string) {
	for _, taint := range node.Spec.Taints {
		if !passingTaint.MatchString(taint.Key) {
			taints = append(taints, taint.ToString())
		}
	}
	slices.Sort(taints)
	return taints
}

// ReadNodes lets a check of the group see its Nodes, if the user may.
func (f *Fleet) ReadNodes(ctx context.Context, g *Group) error {
	for _, p := range g.Pairs() {
		if err := p.ReadNodes(ctx, f.cache); err != nil {
			return lo.Ternary(apierrors.IsForbidden(err), nil, err)
		}
	}
	return nil
}
