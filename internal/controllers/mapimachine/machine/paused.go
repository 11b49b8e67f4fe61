package machine

import (
	"context"
	"errors"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
)

// pauseAsked is the topic of the note that says when a handover asked for the pause.
const pauseAsked = "pause asked"

// lastLookLimit keeps a slow EC2 from holding up a handover.
const lastLookLimit = 5 * time.Second

// whilePaused is all that a pass does for a Machine that Machine API does not lead. None of it acts on the instance.
func (p *pass) whilePaused(ctx context.Context) error {
	if mapi.StateOf(p.machine).Authority == mapi.Migrating && mapi.ConditionIs(p.stored, mapi.PausedCondition, corev1.ConditionFalse) {
		if ready, err := p.prepareForHandover(ctx); !ready {
			p.machine = p.stored.DeepCopy() // The pause is acknowledged in a later pass.
			return err
		}
	}
	p.tracker.Forget(p.key)
	p.forget(pauseAsked)
	if mapi.StateOf(p.machine).Authority != mapi.ClusterAPI {
		return nil
	}
	return p.linkMirror(ctx)
}

// prepareForHandover reports whether the instance and the Node are as ready for Cluster API as we can tell.
func (p *pass) prepareForHandover(ctx context.Context) (ready bool, err error) {
	if !p.takeLastLook(ctx) {
		return false, nil
	}
	node, err := nodes.Find(ctx, p.store, p.machine)
	if err != nil || node == nil {
		return true, nil
	}
	err = p.store.Save(ctx, node, withoutClusterAPIClaims(node))
	return err == nil, err
}

// takeLastLook compares the security groups anew: one may have been attached since the instance was last described.
func (p *pass) takeLastLook(ctx context.Context) (done bool) {
	if p.aws, p.unreachable = p.provider.Connect(ctx, p.machine, p.machine.Spec.ProviderSpec); p.aws == nil || p.instanceID() == "" {
		return true
	}
	asked, known := recall[time.Time](p, pauseAsked)
	if !known {
		asked = time.Now()
		p.note(pauseAsked, asked, time.Hour)
		p.tracker.Refresh(p.key)
	}
	sighting, _ := p.tracker.Latest(p.key, p.aws.Query(p.instanceID()))
	if remaining := lastLookLimit - time.Since(asked); sighting.Asked.Before(asked) && remaining > 0 {
		p.again.After(remaining)
		return false
	}
	if len(sighting.Instances) > 0 {
		p.compareGroups(ctx, sighting.Instances[0])
	}
	return true
}

// clusterAPIClaims list on a Node what Cluster API has put there, and will take off if the Machine no longer has it.
var clusterAPIClaims = []string{
	"cluster.x-k8s.io/labels-from-machine", "cluster.x-k8s.io/annotations-from-machine", "cluster.x-k8s.io/taints-from-machine",
}

// withoutClusterAPIClaims empties the lists of an earlier time under Cluster API, so that a return takes nothing away.
// They stay, since an absent one would make the Node look new.
func withoutClusterAPIClaims(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	for _, key := range clusterAPIClaims {
		if node.Annotations[key] != "" {
			node.Annotations[key] = ""
		}
	}
	return node
}

// linkMirror gives a Node that Cluster API has launched the two keys that Machine API would have added. The condition
// tells these Machines from those that were here before we were, whose Nodes are left as they are.
func (p *pass) linkMirror(ctx context.Context) error {
	linked := mapiv1.Condition{
		Type: mapi.NodeLinkedCondition, Status: corev1.ConditionFalse, Severity: mapiv1.ConditionSeverityInfo, Reason: "WaitingForNode",
	}
	if mapi.Condition(p.stored, mapi.PausedCondition) == nil {
		mapi.SetCondition(p.machine, linked)
	}
	if mapi.Condition(p.machine, linked.Type) == nil || p.machine.DeletionTimestamp != nil {
		return nil
	}
	node, err := nodes.Find(ctx, p.store, p.machine)
	if err != nil || node == nil {
		return lo.Ternary(errors.Is(err, nodes.ErrAmbiguous), nil, err)
	}
	named := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&named.ObjectMeta, machineAnnotation, p.key.String())
	if lo.HasKey(p.machine.Labels, keys.SpotLabel) {
		metav1.SetMetaDataLabel(&named.ObjectMeta, keys.SpotLabel, "")
	}
	if err := p.decorate(ctx, node, named); err != nil || !mapi.Equal(node.ObjectMeta, named.ObjectMeta) {
		return err // The Node's event brings the next pass.
	}
	p.setTrue(linked.Type)
	return nil
}
