package convert

import (
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capierrors "sigs.k8s.io/cluster-api/errors" //nolint:staticcheck // The failure fields have its types.

	"github.com/machine-handover/machine-handover/pkg/release"
)

// MachineSetStatusToCAPI brings a Cluster API MachineSet's status in step. It leaves the Paused condition alone, and
// changes nothing when the two are in step. The mirror counts as having observed its spec once the source has.
func (c *Converter) MachineSetStatusToCAPI(from *mapiv1.MachineSet, into *clusterv1.MachineSet) {
	source, status := &from.Status, &into.Status
	status.Selector = selectorText(&into.Spec.Selector)
	status.Replicas, status.ReadyReplicas, status.AvailableReplicas = ptr.To(source.Replicas), ptr.To(source.ReadyReplicas), ptr.To(source.AvailableReplicas)
	if status.UpToDateReplicas == nil {
		status.UpToDateReplicas = ptr.To[int32](0) // Only a MachineDeployment's Machines can be up to date.
	}
	if source.ObservedGeneration >= from.Generation {
		status.ObservedGeneration = into.Generation
	}
	setScalingConditions(from, into)

	legacy := status.Deprecated.V1Beta1
	legacy.FullyLabeledReplicas, legacy.ReadyReplicas, legacy.AvailableReplicas = source.FullyLabeledReplicas, source.ReadyReplicas, source.AvailableReplicas
	legacy.FailureReason = textAs[capierrors.MachineSetStatusError](source.ErrorReason)
	legacy.FailureMessage = failureMessage(source.ErrorMessage)
}

func setScalingConditions(from *mapiv1.MachineSet, into *clusterv1.MachineSet) {
	wanted, present, ready := ptr.Deref(from.Spec.Replicas, 1), from.Status.Replicas, from.Status.ReadyReplicas

	c := conditions{&into.Status.Conditions, into.Generation}
	c.set(clusterv1.MachineSetScalingUpCondition, present < wanted, clusterv1.ScalingUpReason, clusterv1.NotScalingUpReason)
	c.set(clusterv1.MachineSetScalingDownCondition, present > wanted, clusterv1.ScalingDownReason, clusterv1.NotScalingDownReason)
	c.set(clusterv1.MachineSetMachinesReadyCondition, ready >= present, clusterv1.ReadyReason, clusterv1.NotReadyReason)
	c.set(clusterv1.MachineSetDeletingCondition, from.DeletionTimestamp != nil, clusterv1.DeletingReason, clusterv1.NotDeletingReason)
	// Machine API has no opinion on this one, so Cluster API's last word stands.
	if meta.FindStatusCondition(into.Status.Conditions, clusterv1.MachineSetMachinesUpToDateCondition) == nil {
		c.set(clusterv1.MachineSetMachinesUpToDateCondition, true, clusterv1.UpToDateReason, "")
	}

	legacy := into.GetV1Beta1Conditions()
	setLegacyCondition(&legacy, clusterv1.ReadyV1Beta1Condition, present == wanted && ready >= wanted, clusterv1.NotReadyReason)
	setLegacyCondition(&legacy, clusterv1.MachinesCreatedV1Beta1Condition, present >= wanted, clusterv1.ScalingUpReason)
	setLegacyCondition(&legacy, clusterv1.MachinesReadyV1Beta1Condition, ready >= present, clusterv1.NotReadyReason)
	setLegacyCondition(&legacy, clusterv1.ResizedV1Beta1Condition, present == wanted, "Resizing")
	into.SetV1Beta1Conditions(legacy)
}

// MachineSetStatusToMAPI brings a Machine API MachineSet's status in step. It leaves the conditions and the authority
// fields alone, and changes nothing when the two are in step.
func (c *Converter) MachineSetStatusToMAPI(from *clusterv1.MachineSet, into *mapiv1.MachineSet) {
	source, status := &from.Status, &into.Status
	if !c.limits.Lacks(release.SelectorStatus) {
		status.LabelSelector = selectorText(&into.Spec.Selector)
	}
	status.Replicas = ptr.Deref(source.Replicas, 0)
	if source.ObservedGeneration >= from.Generation {
		status.ObservedGeneration = into.Generation
	}

	// The deprecated counts go by the Nodes, as Machine API's do.
	legacy := &clusterv1.MachineSetV1Beta1DeprecatedStatus{
		FullyLabeledReplicas: status.Replicas,
		ReadyReplicas:        ptr.Deref(source.ReadyReplicas, 0),
		AvailableReplicas:    ptr.Deref(source.AvailableReplicas, 0),
	}
	if source.Deprecated != nil && source.Deprecated.V1Beta1 != nil {
		legacy = source.Deprecated.V1Beta1
	}
	status.FullyLabeledReplicas, status.ReadyReplicas, status.AvailableReplicas = legacy.FullyLabeledReplicas, legacy.ReadyReplicas, legacy.AvailableReplicas
	status.ErrorReason = textAs[mapiv1.MachineSetStatusError](legacy.FailureReason)
	status.ErrorMessage = textAs[string](legacy.FailureMessage)
}

// selectorText returns a selector as the scale subresource shows it, or "" for an invalid one.
func selectorText(from *metav1.LabelSelector) string {
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		return ""
	}
	return selector.String()
}
