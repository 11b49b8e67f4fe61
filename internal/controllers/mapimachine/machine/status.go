package machine

import (
	"context"
	"encoding/json"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
)

const unknownState = "Unknown"

func phaseOf(machine *mapiv1.Machine) string { return ptr.Deref(machine.Status.Phase, "") }

func (p *pass) phase() string         { return phaseOf(p.machine) }
func (p *pass) setPhase(phase string) { p.machine.Status.Phase = &phase }

// instanceID returns the recorded id, wherever it is. A Machine that has one is never launched again.
func (p *pass) instanceID() string {
	if providerID := ptr.Deref(p.machine.Spec.ProviderID, ""); providerID != "" {
		return nodes.InstanceID(providerID)
	}
	return ptr.Deref(p.providerStatus().InstanceID, "")
}

// wasProvisioned reports whether the Machine's instance has ever been seen up.
func (p *pass) wasProvisioned() bool {
	return ptr.Deref(p.machine.Spec.ProviderID, "") != "" || len(p.machine.Status.Addresses) > 0 || p.machine.Status.NodeRef != nil
}

func (p *pass) providerStatus() mapiv1.AWSMachineProviderStatus {
	var status mapiv1.AWSMachineProviderStatus
	if raw := p.machine.Status.ProviderStatus; raw != nil {
		_ = json.Unmarshal(raw.Raw, &status) // What can be read is kept, and the rest is found again on AWS.
	}
	return status
}

func (p *pass) changeProviderStatus(change func(*mapiv1.AWSMachineProviderStatus)) {
	before := p.providerStatus()
	after := before.DeepCopy()
	change(after)
	if !equality.Semantic.DeepEqual(&before, after) {
		raw, _ := json.Marshal(after) // Strings and times always encode.
		p.machine.Status.ProviderStatus = &runtime.RawExtension{Raw: raw}
	}
}

func (p *pass) setCreation(status *mapiv1.AWSMachineProviderStatus, failure error) {
	condition := metav1.Condition{
		Type: string(mapiv1.MachineCreation), Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(p.clock.Now()),
		Reason: mapiv1.MachineCreationSucceededConditionReason, Message: "Machine successfully created",
	}
	if failure != nil {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, mapiv1.MachineCreationFailedConditionReason, failure.Error()
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}

func (p *pass) setTrue(kind mapiv1.ConditionType) {
	mapi.SetCondition(p.machine, mapiv1.Condition{Type: kind, Status: corev1.ConditionTrue})
}

// setFalse reports whether it has said something new.
func (p *pass) setFalse(kind mapiv1.ConditionType, reason, message string) bool {
	return p.set(mapiv1.Condition{Type: kind, Status: corev1.ConditionFalse, Severity: mapiv1.ConditionSeverityWarning, Reason: reason, Message: message})
}

func (p *pass) set(condition mapiv1.Condition) (isNews bool) {
	before := mapi.Condition(p.machine, condition.Type)
	isNews = before == nil || before.Reason != condition.Reason || before.Message != condition.Message
	mapi.SetCondition(p.machine, condition)
	return isNews
}

// fail is final. The reason is empty for an instance that was lost after it had come up.
func (p *pass) fail(ctx context.Context, reason mapiv1.MachineStatusError, message string) error {
	if err := p.editIfAllowed(ctx, func(m *mapiv1.Machine) { metav1.SetMetaDataAnnotation(&m.ObjectMeta, stateAnnotation, unknownState) }); err != nil {
		return err
	}
	p.setPhase(mapiv1.PhaseFailed)
	p.machine.Status.ErrorMessage = &message
	if reason != "" {
		p.machine.Status.ErrorReason = &reason
	}
	p.changeProviderStatus(func(status *mapiv1.AWSMachineProviderStatus) {
		if status.InstanceState != nil {
			status.InstanceState = new(unknownState)
		}
	})
	return nil
}
