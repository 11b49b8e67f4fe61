package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// pauseAsked is the topic of the note that says when a handover asked for the pause.
const pauseAsked = "pause asked"

// whilePaused is all that a pass does for a Machine that Machine API does not lead. None of it acts on the instance.
func (p *pass) whilePaused(ctx context.Context) error {
	if mapi.StateOf(p.machine).Authority == mapi.Migrating && authority.OwesLastLook(p.stored) {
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
	if done, err := p.takeLastLook(ctx); !done {
		return false, err
	}
	node, err := nodes.Find(ctx, p.store, p.machine)
	if err != nil || node == nil {
		return true, nil
	}
	err = p.store.Save(ctx, node, withoutClusterAPIClaims(node))
	return err == nil, err
}

// takeLastLook describes the instance anew, since CAPA would undo whatever has changed on it since it was last seen.
func (p *pass) takeLastLook(ctx context.Context) (done bool, err error) {
	if p.aws, p.unreachable = p.provider.Connect(ctx, p.machine, p.machine.Spec.ProviderSpec); p.aws == nil || p.instanceID() == "" {
		authority.Vouch(p.machine, nil, cmp.Or(p.unreachable, errors.New("the Machine names no instance")))
		return true, nil
	}
	asked, known := recall[time.Time](p, pauseAsked)
	if !known {
		asked = time.Now()
		p.note(pauseAsked, asked, time.Hour)
		p.tracker.Refresh(p.key)
	}
	sighting, _ := p.tracker.Latest(p.key, p.aws.Query(p.instanceID()))
	remaining := authority.LastLookLimit - time.Since(asked)
	if sighting.Asked.Before(asked) {
		sighting.Err = fmt.Errorf("EC2 has not answered within %s", authority.LastLookLimit)
	} else if sighting.Err == nil && len(sighting.Instances) == 0 {
		sighting.Err = fmt.Errorf("EC2 does not list the instance %s", p.instanceID())
	}

	var objection *cloud.Objection
	if sighting.Err == nil {
		lookUp, cancel := context.WithTimeout(ctx, authority.LastLookLimit)
		defer cancel()
		objection, sighting.Err = p.aws.Afresh().AdoptionObjection(lookUp, sighting.Instances[0])
	}
	if sighting.Err != nil && remaining > 0 {
		p.again.After(min(remaining, time.Second))
		return false, nil
	}
	if sighting.Err == nil && !objection.Stands() {
		err = p.edit(ctx, func(m *mapiv1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, keys.MetadataOptionsAnnotation, sighting.Instances[0].MetadataOptions.String())
		})
	}
	if mapi.Rejected(err) {
		sighting.Err, err = err, nil
	}
	authority.Vouch(p.machine, objection, sighting.Err)
	return err == nil, err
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

// linkMirror gives a Node that Cluster API has launched, or that has registered again, the two keys that Machine API
// would have added. A Node that was under Cluster API before we came is left as it is.
func (p *pass) linkMirror(ctx context.Context) error {
	linked := mapiv1.Condition{
		Type: mapi.NodeLinkedCondition, Status: corev1.ConditionFalse, Severity: mapiv1.ConditionSeverityInfo, Reason: "WaitingForNode",
	}
	if mapi.Condition(p.stored, mapi.PausedCondition) == nil {
		mapi.SetCondition(p.machine, linked)
	}
	if p.machine.DeletionTimestamp != nil {
		return nil
	}
	node, err := nodes.Find(ctx, p.store, p.machine)
	if err != nil || node == nil {
		return lo.Ternary(errors.Is(err, nodes.ErrAmbiguous), nil, err)
	}
	born := mapi.Condition(p.machine, linked.Type) != nil
	if !born && mapi.Condition(p.machine, mapi.HandoverCondition) == nil && node.CreationTimestamp.Time.Before(p.started.Truncate(time.Second)) {
		return nil
	}
	named := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&named.ObjectMeta, machineAnnotation, p.key.String())
	if lo.HasKey(p.machine.Labels, keys.SpotLabel) {
		metav1.SetMetaDataLabel(&named.ObjectMeta, keys.SpotLabel, "")
	}
	if err := p.decorate(ctx, node, named); err != nil || !born || !equality.Semantic.DeepEqual(node.ObjectMeta, named.ObjectMeta) {
		return err // The Node's event brings the next pass.
	}
	p.setTrue(linked.Type)
	return nil
}
