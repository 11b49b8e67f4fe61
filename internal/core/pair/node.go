package pair

import (
	"context"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// NodeName returns the name of a Machine's Node, or "".
func (p *Pair) NodeName() string {
	if machine, exists := p.MAPI.(*mapiv1.Machine); exists && machine.Status.NodeRef != nil {
		return machine.Status.NodeRef.Name
	}
	if machine, exists := p.CAPI.(*clusterv1.Machine); exists {
		return machine.Status.NodeRef.Name
	}
	return ""
}

// ReadNodes reads those that a handover to Cluster API would reach: a Machine's own, or of a set's members those that
// are there already.
func (p *Pair) ReadNodes(ctx context.Context, reader client.Reader) error {
	for _, machine := range append(lo.Filter(p.Members, func(m *Pair, _ int) bool { return m.Leader() == CAPI }), p) {
		if machine.Node != nil || machine.NodeName() == "" {
			continue
		}
		node := &corev1.Node{}
		if err := reader.Get(ctx, client.ObjectKey{Name: machine.NodeName()}, node); err == nil {
			machine.Node = node
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
