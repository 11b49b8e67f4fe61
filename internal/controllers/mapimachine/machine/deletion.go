package machine

import (
	"context"
	"slices"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// repeatTermination is how long EC2 may show an instance as up before it is told again to terminate it.
const repeatTermination = 30 * time.Second

// isOurFinalizer counts sync's, which must not hold an authority. It comes off last all the same: on a Machine that
// was handed over a moment ago, it may be all that keeps the instance from being forgotten.
func isOurFinalizer(name string) bool {
	return name == mapiv1.MachineFinalizer || name == keys.SyncFinalizer
}

func (p *pass) tearDown(ctx context.Context) error {
	if !slices.ContainsFunc(p.machine.Finalizers, isOurFinalizer) {
		p.tracker.Forget(p.key)
		return nil
	}
	// Provisioning is stored before any launch. A Machine that never got so far can go without asking AWS.
	if hooks := p.machine.Spec.LifecycleHooks; p.aws == nil && p.phase() == "" && p.instanceID() == "" &&
		!p.wasProvisioned() && len(hooks.PreDrain)+len(hooks.PreTerminate) == 0 {
		return p.release(ctx)
	}

	p.setPhase(mapiv1.PhaseDeleting)
	p.machine.Status.ErrorReason, p.machine.Status.ErrorMessage = nil, nil
	if err := p.saveStatus(ctx); err != nil {
		return err
	}
	if p.machine.Status.NodeRef == nil {
		// A Node that has only just come is drained too.
		if err := p.linkNode(ctx); err != nil {
			return err
		}
	}
	if drained, err := p.drain(ctx); err != nil || !drained || len(p.machine.Spec.LifecycleHooks.PreTerminate) > 0 {
		return err
	}
	if gone, err := p.terminate(ctx); err != nil || !gone {
		return err
	}
	if known, err := p.recoverHost(ctx); err != nil || !known || !p.releaseHost(ctx) {
		return err
	}
	if err := p.deleteNode(ctx); err != nil {
		return err
	}
	return p.release(ctx)
}

// terminate reports whether the Machine has no instance left.
func (p *pass) terminate(ctx context.Context) (gone bool, err error) {
	sighting, ok := p.look(ctx, deleting, true)
	if id := p.instanceID(); !ok && id != "" && cloud.Unanswered(sighting.Err) {
		// Its zone may be impaired, which is when a Machine is most likely to be replaced.
		return false, p.terminateOnce(ctx, id, func() error { return p.aws.TerminateUnseen(ctx, id, p.machine.Status.Addresses) })
	} else if !ok {
		return false, nil
	}
	gone = true
	for _, instance := range sighting.Instances {
		if foreign, err := p.isClusterAPIs(ctx, instance); err != nil {
			return false, err
		} else if foreign {
			continue
		}
		gone = gone && instance.State == cloud.StateTerminated
		if instance.Ended() {
			continue
		}
		if err := p.terminateOnce(ctx, instance.ID, func() error { return p.aws.Terminate(ctx, instance) }); err != nil {
			return false, err
		}
	}
	if p.mayBeUnlisted(sighting) {
		p.setFalse(mapiv1.InstanceExistsCondition, mapiv1.InstanceMissingReason, "Waiting to see whether EC2 lists an instance that was launched a moment ago")
		return false, nil
	}
	return gone, nil
}

func (p *pass) terminateOnce(ctx context.Context, id string, terminate func() error) error {
	if _, told := recall[bool](p, id); told || !p.due(deleting.pace) {
		return nil
	}
	if err := p.confirm(ctx); err != nil {
		return err
	}
	if err := terminate(); err != nil {
		p.retryLater(ctx, deleting, err)
		return nil
	}
	log.FromContext(ctx).Info("Terminating the instance", "instance", id)
	p.store.Event(p.machine, corev1.EventTypeNormal, deleting.step, "Terminating instance "+id)
	p.note(id, true, repeatTermination)
	p.tracker.Refresh(p.key)
	return nil
}

func (p *pass) mayBeUnlisted(sighting cloud.Sighting) bool {
	if p.instanceID() != "" {
		return len(sighting.Instances) == 0 && p.mayYetAppear(sighting)
	}
	return sighting.Asked.Before(p.doubtEnds()) && !slices.ContainsFunc(sighting.Instances, p.aws.Launched)
}

// liveNode returns the Node in nodeRef, or nil if that is gone or its name has passed to another instance.
func (p *pass) liveNode(ctx context.Context) (*corev1.Node, error) {
	ref := p.machine.Status.NodeRef
	if ref == nil {
		return nil, nil
	}
	node := &corev1.Node{}
	if err := p.store.Live.Get(ctx, client.ObjectKey{Name: ref.Name}, node); err != nil || nodes.IsForeign(node, p.identified()) {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

func (p *pass) deleteNode(ctx context.Context) error {
	node, err := p.liveNode(ctx)
	if node == nil {
		return err
	}
	return client.IgnoreNotFound(p.store.Delete(ctx, node, client.Preconditions{UID: &node.UID}))
}

func (p *pass) release(ctx context.Context) error {
	err := p.edit(ctx, func(m *mapiv1.Machine) { m.Finalizers = slices.DeleteFunc(m.Finalizers, isOurFinalizer) })
	if err == nil {
		log.FromContext(ctx).Info("Released the Machine")
		p.machine = p.stored // There may be nothing left to write a status to.
	}
	return err
}
