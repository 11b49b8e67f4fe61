package machine

import (
	"context"
	"fmt"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/drain"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	// reasonDraining is for a drain that only needs time.
	reasonDraining = "Draining"
)

var (
	drainPace = pace{"Drain", 250 * time.Millisecond, 20 * time.Second}
	// On the control plane, the pod that a budget guards may need an installer pod to finish. Each pass would evict that.
	guardedDrainPace = pace{"GuardedDrain", 5 * time.Second, 1000 * time.Second}
)

// drain reports whether the Machine is past its drain.
func (p *pass) drain(ctx context.Context) (done bool, err error) {
	switch {
	case mapi.ConditionIs(p.machine, mapiv1.MachineDrained, corev1.ConditionTrue):
		return true, nil
	case metav1.HasAnnotation(p.machine.ObjectMeta, keys.SkipDrain):
		return p.finishDrain(ctx, "DrainSkipped", "Not drained: the Machine has the annotation "+keys.SkipDrain)
	case p.machine.Status.NodeRef == nil:
		return p.finishDrain(ctx, "DrainSkipped", "Not drained: the Machine has no Node")
	case len(p.machine.Spec.LifecycleHooks.PreDrain) > 0:
		if message := mapi.Condition(p.machine, mapiv1.MachineDrainable).Message; p.setFalse(mapiv1.MachineDrained, mapiv1.MachineHookPresent, message) {
			p.store.Event(p.machine, corev1.EventTypeNormal, "DrainBlocked", message)
		}
		return false, nil
	case !p.due(drainPace):
		return false, nil
	}

	node, err := p.liveNode(ctx)
	if err != nil {
		return false, err
	}
	if node == nil {
		return p.finishDrain(ctx, "DrainSucceeded", "Nothing to drain: the Node is gone")
	}
	if !p.due(guardedDrainPace) {
		return false, nil
	}
	return p.drainNode(ctx, node)
}

func (p *pass) drainNode(ctx context.Context, node *corev1.Node) (done bool, err error) {
	if err := p.confirm(ctx); err != nil {
		return false, err
	}
	if c := mapi.Condition(p.machine, mapiv1.MachineDrained); c == nil || c.Reason == mapiv1.MachineHookPresent {
		p.store.Event(p.machine, corev1.EventTypeNormal, "DrainProceeds", "Draining Node "+node.Name)
	}
	progress, err := p.drainer.Pass(ctx, node)
	if err == nil && progress.Done() {
		return p.finishDrain(ctx, "DrainSucceeded", "Drained Node "+node.Name)
	}

	reason, kind, message := reasonDraining, corev1.EventTypeNormal, fmt.Sprintf("Node %s: %s", node.Name, progress)
	if err != nil {
		message = fmt.Sprintf("Node %s: %v", node.Name, err)
	}
	if err != nil || len(progress.Refused) > 0 {
		reason, kind = mapiv1.MachineDrainError, corev1.EventTypeWarning
	}
	if p.setFalse(mapiv1.MachineDrained, reason, message) {
		p.store.Event(p.machine, kind, "DrainRequeued", message)
	}
	if len(progress.Refused) > 0 && drain.IsControlPlane(node) {
		p.postpone(guardedDrainPace)
	} else {
		p.postpone(drainPace)
	}
	return false, nil
}

func (p *pass) finishDrain(ctx context.Context, eventReason, message string) (done bool, err error) {
	mapi.SetCondition(p.machine, mapiv1.Condition{Type: mapiv1.MachineDrained, Status: corev1.ConditionTrue, Message: message})
	if err := p.saveStatus(ctx); err != nil {
		return false, err
	}
	p.store.Event(p.machine, corev1.EventTypeNormal, eventReason, message)
	return true, nil
}
