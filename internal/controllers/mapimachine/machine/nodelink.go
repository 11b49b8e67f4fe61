package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
)

// machineAnnotation on a Node names its Machine.
const machineAnnotation = "machine.openshift.io/machine"

var linkPace = pace{"Link", time.Second, 5 * time.Minute}

// linkNode makes Machine and Node refer to each other. It needs nothing of AWS, and never removes anything.
func (p *pass) linkNode(ctx context.Context) error {
	node, err := nodes.Find(ctx, p.store, p.identified())
	if errors.Is(err, nodes.ErrAmbiguous) {
		p.cannotLink(err)
		return nil
	}
	if err != nil || node == nil {
		return err
	}
	if err := p.decorate(ctx, node, p.decorated(node)); err != nil {
		return err
	}

	status := &p.machine.Status
	if ref := status.NodeRef; ref == nil || ref.Name != node.Name || ref.UID != node.UID {
		status.NodeRef = &corev1.ObjectReference{Kind: "Node", Name: node.Name, UID: node.UID}
	}
	// Those who watch only Machines learn by this that the Node's readiness has changed.
	if flipped := nodes.Ready(node).LastTransitionTime; status.LastUpdated.Before(&flipped) {
		status.LastUpdated = &flipped
	}
	return nil
}

// identified returns the Machine for matching Nodes. One that is deleted before it has a providerID never gets one, so
// the id in its status stands in.
func (p *pass) identified() *mapiv1.Machine {
	machine := *p.machine
	if machine.DeletionTimestamp != nil {
		machine.Spec.ProviderID = new(p.instanceID())
	}
	return &machine
}

func (p *pass) decorate(ctx context.Context, node, decorated *corev1.Node) error {
	if p.store.Lags(node) {
		p.again.After(time.Second)
		return nil
	}
	err := p.store.Save(ctx, node, decorated)
	switch {
	case errors.Is(err, store.ErrOutdated):
		p.again.After(100 * time.Millisecond) // A heartbeat may have won, and that starts no pass.
	case apierrors.IsInvalid(err):
		// The Machine is linked all the same, or its Node would not be drained.
		p.cannotLink(fmt.Errorf("correct spec.metadata or spec.taints: %w", err))
		return nil
	}
	return err
}

func (p *pass) cannotLink(cause error) {
	if p.due(linkPace) {
		p.store.Event(p.machine, corev1.EventTypeWarning, "FailedLink", cause.Error())
		p.postpone(linkPace)
	}
}

func (p *pass) decorated(node *corev1.Node) *corev1.Node {
	node, spec := node.DeepCopy(), p.machine.Spec
	node.Labels = labels.Merge(node.Labels, spec.Labels)
	node.Annotations = labels.Merge(node.Annotations, spec.Annotations)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, machineAnnotation, p.key.String())
	for _, taint := range spec.Taints {
		if !slices.ContainsFunc(node.Spec.Taints, func(present corev1.Taint) bool { return present.MatchTaint(&taint) }) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	return node
}
