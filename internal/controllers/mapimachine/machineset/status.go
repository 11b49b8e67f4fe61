package machineset

import (
	"context"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
)

// count fills in the status.
func (p *pass) count(ctx context.Context, members []mapiv1.Machine) error {
	var labelled, ready, available int32
	templateLabels := labels.SelectorFromValidatedSet(p.set.Spec.Template.Labels)
	minReady := time.Duration(p.set.Spec.MinReadySeconds) * time.Second
	for i := range members {
		if templateLabels.Matches(labels.Set(members[i].Labels)) {
			labelled++
		}
		condition, err := p.readiness(ctx, &members[i])
		if err != nil {
			return err
		}
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		ready++
		if remaining := minReady - p.clock.Since(condition.LastTransitionTime.Time); minReady > 0 && remaining > 0 {
			p.again.After(remaining)
		} else {
			available++
		}
	}

	status := &p.set.Status
	status.Replicas, status.FullyLabeledReplicas, status.ReadyReplicas, status.AvailableReplicas = int32(len(members)), labelled, ready, available
	status.LabelSelector, status.ObservedGeneration = p.selector.String(), p.set.Generation
	status.ErrorReason, status.ErrorMessage = nil, nil
	return nil
}

func (p *pass) readiness(ctx context.Context, member *mapiv1.Machine) (corev1.NodeCondition, error) {
	if member.Status.NodeRef == nil {
		return corev1.NodeCondition{}, nil
	}
	node := &corev1.Node{}
	if err := p.store.Get(ctx, client.ObjectKey{Name: member.Status.NodeRef.Name}, node, client.UnsafeDisableDeepCopy); err != nil || nodes.IsForeign(node, member) {
		return corev1.NodeCondition{}, client.IgnoreNotFound(err)
	}
	return nodes.Ready(node), nil
}

func (p *pass) reportInvalid(cause error) {
	status := &p.set.Status
	if ptr.Deref(status.ErrorMessage, "") != cause.Error() {
		p.store.Event(p.set, corev1.EventTypeWarning, "ReconcileError", cause.Error())
	}
	status.ErrorReason, status.ErrorMessage = new(mapiv1.InvalidConfigurationMachineSetError), new(cause.Error())
}
