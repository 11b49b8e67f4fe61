package convert

import (
	"cmp"
	"encoding/json"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
)

// providerStatusOf returns an empty status for one that cannot be read: it is only ever a copy of what EC2 knows.
func providerStatusOf(machine *mapiv1.Machine) *mapiv1.AWSMachineProviderStatus {
	status := &mapiv1.AWSMachineProviderStatus{}
	if raw := machine.Status.ProviderStatus; raw != nil && json.Unmarshal(raw.Raw, status) != nil {
		return &mapiv1.AWSMachineProviderStatus{}
	}
	return status
}

// statusToCAPI never sets the failure fields: CAPA does not touch an AWSMachine that has them.
func (AWS) statusToCAPI(from *mapiv1.Machine, infra Object) {
	machine, _ := infra.(*awsv1.AWSMachine)
	if machine == nil {
		return
	}
	provider, status := providerStatusOf(from), &machine.Status
	state := awsv1.InstanceState(cmp.Or(ptr.Deref(provider.InstanceState, ""), from.Annotations[instanceStateAnnotation]))
	status.InstanceState = lo.EmptyableToPtr(state)
	status.Ready = state == awsv1.InstanceStateRunning
	status.Interruptible = machine.Spec.SpotMarketOptions != nil
	// Without the host's ID, CAPA would never release a host that Machine API allocated.
	if host := provider.DedicatedHost; host != nil && host.ID != "" {
		status.DedicatedHost = &awsv1.DedicatedHostStatus{ID: &host.ID}
	}
	setAddresses(&status.Addresses, addressesAs(from.Status.Addresses, func(a corev1.NodeAddress) clusterv1beta1.MachineAddress {
		return clusterv1beta1.MachineAddress{Type: clusterv1beta1.MachineAddressType(a.Type), Address: a.Address}
	}))

	// CAPA sets this last, so on an authority it then shows that CAPA has taken the instance over.
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c clusterv1beta1.Condition) bool { return c.Type == awsv1.SecurityGroupsReadyCondition })
	for _, kind := range []clusterv1beta1.ConditionType{clusterv1beta1.ReadyCondition, awsv1.InstanceReadyCondition} {
		condition := clusterv1beta1.Condition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now()}
		if !status.Ready {
			condition.Status, condition.Reason = corev1.ConditionUnknown, awsv1.InstanceNotReadyReason
		}
		if existing := awsCondition(machine, kind); existing == nil {
			status.Conditions = append(status.Conditions, condition)
		} else if (existing.Status == corev1.ConditionTrue) != status.Ready {
			*existing = condition
		}
	}
}

func awsCondition(machine *awsv1.AWSMachine, kind clusterv1beta1.ConditionType) *clusterv1beta1.Condition {
	if i := slices.IndexFunc(machine.Status.Conditions, func(c clusterv1beta1.Condition) bool { return c.Type == kind }); i >= 0 {
		return &machine.Status.Conditions[i]
	}
	return nil
}

func (AWS) statusToMAPI(infra Object, into *mapiv1.Machine) {
	machine, _ := infra.(*awsv1.AWSMachine)
	if machine == nil {
		return
	}
	before := providerStatusOf(into)
	status := before.DeepCopy()
	_, instance := splitProviderID(ptr.Deref(machine.Spec.ProviderID, ""))
	// Machine API finds its instance by this ID, and launches another without it. So it is never taken away.
	status.InstanceID = cmp.Or(lo.EmptyableToPtr(instance), machine.Spec.InstanceID, status.InstanceID)
	status.InstanceState = cmp.Or(textAs[string](machine.Status.InstanceState), status.InstanceState)
	if host := machine.Status.DedicatedHost; host != nil && ptr.Deref(host.ID, "") != "" {
		status.DedicatedHost = &mapiv1.DedicatedHostStatus{ID: *host.ID}
	}

	ready := awsCondition(machine, awsv1.InstanceReadyCondition)
	created, failed := status.InstanceID != nil, ready != nil && ready.Reason == awsv1.InstanceProvisionFailedReason
	if created || failed {
		conditions{list: &status.Conditions}.set(string(mapiv1.MachineCreation), created,
			mapiv1.MachineCreationSucceededConditionReason, mapiv1.MachineCreationFailedConditionReason)
	}
	if failed && !created {
		meta.FindStatusCondition(status.Conditions, string(mapiv1.MachineCreation)).Message = ready.Message
	}

	if !equality.Semantic.DeepEqual(before, status) {
		raw, _ := json.Marshal(status) // API types always encode.
		into.Status.ProviderStatus = &runtime.RawExtension{Raw: raw}
	}
}
