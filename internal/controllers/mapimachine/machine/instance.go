package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	stateAnnotation = "machine.openshift.io/instance-state"
	regionLabel     = "machine.openshift.io/region"
	typeLabel       = "machine.openshift.io/instance-type"

	// maintenanceInterval is how often tags and load balancers are checked while the Machine stays the same.
	maintenanceInterval = 10 * time.Minute
)

// followInstance launches the instance, or brings the Machine in line with it.
func (p *pass) followInstance(ctx context.Context) error {
	if p.phase() == mapiv1.PhaseFailed {
		p.tracker.Forget(p.key)
		return nil
	}
	id := p.instanceID()
	op := updating
	if id == "" {
		op = creating
	}
	sighting, ok := p.look(ctx, op, id == "" && p.clock.Now().Before(p.doubtEnds()))
	if !ok {
		return nil
	}

	if id == "" {
		if found, alive := lo.Find(sighting.Instances, func(i cloud.Instance) bool { return !i.Ended() }); alive {
			return p.claim(ctx, found)
		}
		if p.wasProvisioned() {
			return p.lose(ctx, "no instance carries the Machine's tags any more")
		}
		return p.launch(ctx, sighting)
	}
	if len(sighting.Instances) == 0 {
		if p.mayYetAppear(sighting) {
			return nil
		}
		return p.lose(ctx, fmt.Sprintf("EC2 does not list the instance %s in %s", id, p.aws.Region()))
	}
	return p.observe(ctx, sighting.Instances[0])
}

// claim takes an instance that has the Machine's tags.
func (p *pass) claim(ctx context.Context, instance cloud.Instance) error {
	if foreign, err := p.isClusterAPIs(ctx, instance); err != nil {
		return err
	} else if !foreign {
		return p.recordLaunch(ctx, instance, "Found")
	}
	p.reportNotLaunched(fmt.Errorf("the instance %s has this Machine's name, but Cluster API has run it: delete this Machine, which leaves the instance alone. "+
		"If Cluster API no longer does, set spec.providerID to %s", instance.ID, instance.ProviderID()))
	return nil
}

// isClusterAPIs reports whether an instance that only its tags tie to the Machine shows Cluster API's traces.
func (p *pass) isClusterAPIs(ctx context.Context, instance cloud.Instance) (bool, error) {
	if p.instanceID() != "" {
		return false, nil
	}
	linked, err := nodes.LinkedToClusterAPI(ctx, p.store, instance.ID)
	return linked || instance.LaunchedByCAPA() && !p.aws.Launched(instance), err
}

// look returns what EC2 says of the Machine's instances. If it has said nothing yet, its answer will start a pass.
func (p *pass) look(ctx context.Context, op operation, eager bool) (cloud.Sighting, bool) {
	sighting, answered := cloud.Sighting{Err: p.unreachable}, true
	if p.aws == nil {
		p.tracker.Forget(p.key)
		p.again.After(time.Minute) // Watches cover every cause but a failed read.
	} else {
		query := p.aws.Query(p.instanceID())
		query.Eager = eager
		sighting, answered = p.tracker.Latest(p.key, query)
	}
	if err := sighting.Err; err != nil && p.set(mapiv1.Condition{
		Type: mapiv1.InstanceExistsCondition, Status: corev1.ConditionUnknown, Reason: mapiv1.ErrorCheckingProviderReason, Message: err.Error(),
	}) {
		p.warn(ctx, op, err)
	}
	return sighting, answered && sighting.Err == nil
}

// mayYetAppear judges a recorded instance that EC2 did not list. EC2 is eventually consistent, so one answer proves
// nothing, nor do any soon after the launch.
func (p *pass) mayYetAppear(sighting cloud.Sighting) bool {
	var launched time.Time
	if c := meta.FindStatusCondition(p.providerStatus().Conditions, string(mapiv1.MachineCreation)); c != nil {
		launched = c.LastTransitionTime.Time
	} else if !p.wasProvisioned() {
		launched = p.machine.CreationTimestamp.Time
	}
	return sighting.Misses < 2 || sighting.Asked.Before(launched.Add(p.launchTimeout))
}

func (p *pass) lose(ctx context.Context, message string) error {
	reason, op := mapiv1.MachineStatusError(""), updating
	if !p.wasProvisioned() {
		reason, op = mapiv1.InvalidConfigurationMachineError, creating
		message = "the launch did not come to a running instance: " + message
	}
	p.setFalse(mapiv1.InstanceExistsCondition, mapiv1.InstanceMissingReason, message)
	if err := p.fail(ctx, reason, message); err != nil {
		return err
	}
	p.warn(ctx, op, errors.New(message))
	return nil
}

func (p *pass) observe(ctx context.Context, instance cloud.Instance) error {
	if instance.State == cloud.StateTerminated || (instance.Ended() && !p.wasProvisioned()) {
		message := fmt.Sprintf("the instance %s was terminated", instance.ID)
		if instance.StateReason != "" {
			message += ": " + instance.StateReason
		}
		return p.lose(ctx, message)
	}
	if instance.State == cloud.StatePending && !p.wasProvisioned() {
		return nil // For a few seconds, and two writes fewer.
	}
	if err := p.editIfAllowed(ctx, func(m *mapiv1.Machine) { describeInstance(m, instance, p.aws.Region()) }); err != nil {
		return err
	}

	p.setTrue(mapiv1.InstanceExistsCondition)
	p.changeProviderStatus(func(status *mapiv1.AWSMachineProviderStatus) {
		status.InstanceID, status.InstanceState = &instance.ID, &instance.State
		if !meta.IsStatusConditionTrue(status.Conditions, string(mapiv1.MachineCreation)) {
			p.setCreation(status, nil)
		}
	})
	if status := &p.machine.Status; len(instance.Addresses) > 0 && (!instance.AddressesIncomplete || len(status.Addresses) == 0) {
		status.Addresses = slices.Clone(instance.Addresses)
	}
	if p.phase() != mapiv1.PhaseRunning && instance.State != cloud.StatePending {
		p.setPhase(mapiv1.PhaseProvisioned)
	}
	if instance.State == cloud.StateRunning {
		p.maintain(ctx, instance)
	}
	p.vouch(ctx, instance)
	return nil
}

// vouch says beforehand what the last look of a handover would.
func (p *pass) vouch(ctx context.Context, instance cloud.Instance) {
	const topic = "vouched"
	revision := fmt.Sprint(p.machine.Generation, instance.SecurityGroups, instance.State, instance.HasOthersVolumes)
	if last, _ := recall[string](p, topic); last == revision+authority.Verdict(p.machine) {
		return
	}
	objection, err := p.aws.AdoptionObjection(ctx, instance)
	if authority.Vouch(p.machine, objection, err); objection.Stands() || err != nil {
		p.again.After(cloud.SearchLifetime)
	} else {
		p.note(topic, revision+authority.Verdict(p.machine), maintenanceInterval)
	}
}

// describeInstance is one write, so that no Machine has our providerID without the metadata options that a handover needs.
func describeInstance(m *mapiv1.Machine, instance cloud.Instance, region string) {
	if ptr.Deref(m.Spec.ProviderID, "") == "" {
		m.Spec.ProviderID = new(instance.ProviderID())
	}
	delete(m.Annotations, cloud.AttemptAnnotation)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, keys.MetadataOptionsAnnotation, instance.MetadataOptions.String())
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, stateAnnotation, instance.State)
	metav1.SetMetaDataLabel(&m.ObjectMeta, regionLabel, region)
	metav1.SetMetaDataLabel(&m.ObjectMeta, cloud.ZoneLabel, instance.Zone)
	metav1.SetMetaDataLabel(&m.ObjectMeta, typeLabel, instance.Type)
	if instance.Spot {
		// On the Node, this label brings the termination handler.
		metav1.SetMetaDataLabel(&m.ObjectMeta, keys.SpotLabel, "")
		m.Spec.Labels = labels.Merge(m.Spec.Labels, map[string]string{keys.SpotLabel: ""})
	}
}

func (p *pass) maintain(ctx context.Context, instance cloud.Instance) {
	const topic = "maintained"
	revision := fmt.Sprint(p.machine.Generation, p.aws.Revision())
	if done, _ := recall[string](p, topic); done == revision || !p.due(updating.pace) {
		return
	}
	changed, err := p.aws.Maintain(ctx, instance)
	if changed {
		p.tracker.Refresh(p.key)
		p.store.Event(p.machine, corev1.EventTypeNormal, updating.step, "Updated the tags or load balancers of instance "+instance.ID)
	}
	if err != nil {
		p.retryLater(ctx, updating, err)
		return
	}
	p.note(topic, revision, maintenanceInterval)
}
