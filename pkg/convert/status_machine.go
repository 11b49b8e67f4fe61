package convert

import (
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capierrors "sigs.k8s.io/cluster-api/errors" //nolint:staticcheck // The failure fields have its types.
)

// MachineStatusToCAPI brings the status of a Cluster API Machine and of its infrastructure machine, which may be nil,
// in step. It leaves the Paused conditions alone, and changes nothing when they are in step.
func (c *Converter) MachineStatusToCAPI(from *mapiv1.Machine, into Machine) {
	c.platform.statusToCAPI(from, into.Infra)

	status := &into.Machine.Status
	before := status.DeepCopy()
	status.Phase = ptr.Deref(from.Status.Phase, "")
	status.NodeRef.Name = ptr.Deref(from.Status.NodeRef, corev1.ObjectReference{}).Name
	addresses := addressesAs(from.Status.Addresses, func(a corev1.NodeAddress) clusterv1.MachineAddress {
		return clusterv1.MachineAddress{Type: clusterv1.MachineAddressType(a.Type), Address: a.Address}
	})
	setAddresses(&status.Addresses, addresses[:min(len(addresses), c.maxAddresses())])
	setMachineProgress(from, into.Machine)

	// Machine API moves lastUpdated for changes that Cluster API does not have.
	if from.Status.LastUpdated != nil && (status.LastUpdated.IsZero() || !equality.Semantic.DeepEqual(before, status)) {
		status.LastUpdated = *from.Status.LastUpdated
	}
	status.ObservedGeneration = into.Machine.Generation
}

// setMachineProgress derives from the phase what Cluster API would have recorded on the way to it.
func setMachineProgress(from *mapiv1.Machine, into *clusterv1.Machine) {
	status := &into.Status
	running := status.Phase == mapiv1.PhaseRunning
	booted := running || status.Phase == mapiv1.PhaseDeleting
	provisioned := booted || status.Phase == mapiv1.PhaseProvisioned
	if provisioned {
		status.Initialization.InfrastructureProvisioned = ptr.To(true)
	}
	if booted {
		status.Initialization.BootstrapDataSecretCreated = ptr.To(true)
	}

	c := conditions{&status.Conditions, into.Generation}
	c.set(clusterv1.MachineAvailableCondition, running, clusterv1.MachineAvailableReason, clusterv1.NotAvailableReason)
	c.set(clusterv1.MachineReadyCondition, running, clusterv1.MachineReadyReason, clusterv1.MachineNotReadyReason)
	c.set(clusterv1.MachineBootstrapConfigReadyCondition, booted, clusterv1.MachineBootstrapDataSecretProvidedReason, clusterv1.NotReadyReason)
	c.set(clusterv1.MachineInfrastructureReadyCondition, provisioned, clusterv1.ReadyReason, clusterv1.NotReadyReason)
	c.set(clusterv1.MachineNodeReadyCondition, booted && status.NodeRef.IsDefined(), clusterv1.MachineNodeReadyReason, clusterv1.MachineNodeNotReadyReason)
	c.set(clusterv1.MachineDeletingCondition, from.DeletionTimestamp != nil, clusterv1.MachineDeletingReason, clusterv1.MachineNotDeletingReason)

	legacy := into.GetV1Beta1Conditions()
	setLegacyCondition(&legacy, clusterv1.ReadyV1Beta1Condition, running, clusterv1.NotReadyReason)
	setLegacyCondition(&legacy, clusterv1.BootstrapReadyV1Beta1Condition, booted, clusterv1.NotReadyReason)
	setLegacyCondition(&legacy, clusterv1.InfrastructureReadyV1Beta1Condition, provisioned, clusterv1.NotReadyReason)
	into.SetV1Beta1Conditions(legacy)

	failure := status.Deprecated.V1Beta1
	failure.FailureReason = textAs[capierrors.MachineStatusError](from.Status.ErrorReason)
	failure.FailureMessage = failureMessage(from.Status.ErrorMessage)
}

// MachineStatusToMAPI brings a Machine API Machine's status in step. It leaves the conditions, lastOperation and the
// authority fields alone, and changes nothing when the two are in step.
func (c *Converter) MachineStatusToMAPI(from Machine, into *mapiv1.Machine) {
	source, status := &from.Machine.Status, &into.Status
	before := status.DeepCopy()
	c.platform.statusToMAPI(from.Infra, into)
	status.Phase = phaseToMAPI(source.GetTypedPhase())

	if name := source.NodeRef.Name; name == "" {
		status.NodeRef = nil
	} else if status.NodeRef == nil || status.NodeRef.Name != name {
		status.NodeRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name}
	}
	var addresses []corev1.NodeAddress
	for _, address := range source.Addresses {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeAddressType(address.Type), Address: address.Address})
	}
	setAddresses(&status.Addresses, addresses)

	status.ErrorReason, status.ErrorMessage = nil, nil
	if source.Deprecated != nil && source.Deprecated.V1Beta1 != nil && !failureIsPast(from) {
		status.ErrorReason = textAs[mapiv1.MachineStatusError](source.Deprecated.V1Beta1.FailureReason)
		status.ErrorMessage = textAs[string](source.Deprecated.V1Beta1.FailureMessage)
	}
	// Cluster API no longer has this phase, and it is what makes a health check replace a Machine whose instance is gone.
	if (status.ErrorReason != nil || status.ErrorMessage != nil) && ptr.Deref(status.Phase, "") != mapiv1.PhaseDeleting {
		status.Phase = ptr.To(mapiv1.PhaseFailed)
	}

	// Health checks time a Node's start from lastUpdated, so it never goes back.
	moved := status.LastUpdated == nil || status.LastUpdated.Before(&source.LastUpdated) && !equality.Semantic.DeepEqual(before, status)
	if moved && !source.LastUpdated.IsZero() {
		status.LastUpdated = source.LastUpdated.DeepCopy()
	}
}

// failureIsPast recognises the failure that Cluster API records, and never clears, when a restore brings a Machine back
// before its infrastructure machine. A health check would replace a healthy instance for it.
func failureIsPast(m Machine) bool {
	message := ptr.Deref(m.Machine.Status.Deprecated.V1Beta1.FailureMessage, "")
	return m.Infra != nil && strings.HasSuffix(message, "has been deleted after provisioning was completed")
}

func phaseToMAPI(phase clusterv1.MachinePhase) *string {
	switch phase {
	case clusterv1.MachinePhaseDeleted:
		return ptr.To(mapiv1.PhaseDeleting)
	case clusterv1.MachinePhasePending, clusterv1.MachinePhaseUnknown, clusterv1.MachinePhaseUpdating:
		return nil
	}
	return ptr.To(string(phase))
}
