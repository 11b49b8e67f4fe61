package convert_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

var longAgo = metav1.Unix(1700000000, 0)

func runningMachine() *mapiv1.Machine {
	machine := withProvider(`{"spotMarketOptions": {}}`).MAPIMachine()
	machine.Spec.ProviderID = ptr.To(providerID)
	machine.Status = mapiv1.MachineStatus{
		Phase:       ptr.To(mapiv1.PhaseRunning),
		NodeRef:     &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: "node-1"},
		LastUpdated: longAgo.DeepCopy(),
		Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.1"}, {Type: corev1.NodeInternalDNS, Address: "node-1"}},
		ProviderStatus: &runtime.RawExtension{Raw: []byte(`{"instanceId": "i-0123", "instanceState": "running", "dedicatedHost": {"id": "h-1"},
			"conditions": [{"type": "MachineCreation", "status": "True", "reason": "MachineCreationSucceeded", "lastTransitionTime": "2026-01-02T03:04:05Z"}]}`)},
	}
	return machine
}

func mirrorOf(t *testing.T, machine *mapiv1.Machine) (convert.Machine, *awsv1.AWSMachineStatus) {
	capi := converts(t, plain.MachineToCAPI)(machine)
	capi.Machine.Generation = 3
	plain.MachineStatusToCAPI(machine, capi)
	return capi, &capi.Infra.(*awsv1.AWSMachine).Status
}

func trueConditions(conditions []metav1.Condition) string {
	var kinds []string
	for _, c := range conditions {
		if c.Status == metav1.ConditionTrue {
			kinds = append(kinds, c.Type)
		}
	}
	slices.Sort(kinds)
	return strings.Join(kinds, " ")
}

func expectEqual(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestMachineStatusAtEveryStage(t *testing.T) {
	for phase, want := range map[string]string{
		"":                       "",
		mapiv1.PhaseProvisioning: "",
		mapiv1.PhaseProvisioned:  "InfrastructureReady",
		mapiv1.PhaseRunning:      "Available BootstrapConfigReady InfrastructureReady NodeReady Ready",
		mapiv1.PhaseDeleting:     "BootstrapConfigReady Deleting InfrastructureReady NodeReady",
		mapiv1.PhaseFailed:       "",
	} {
		machine := runningMachine()
		switch machine.Status.Phase = &phase; phase {
		case "":
			machine.Spec.ProviderID, machine.Status = nil, mapiv1.MachineStatus{}
		case mapiv1.PhaseDeleting:
			machine.DeletionTimestamp = &longAgo
		case mapiv1.PhaseFailed:
			machine.Status.ErrorReason, machine.Status.ErrorMessage = ptr.To(mapiv1.InvalidConfigurationMachineError), ptr.To("no such image")
		}
		capi, infra := mirrorOf(t, machine)
		expectEqual(t, phase+": true conditions", want, trueConditions(capi.Machine.Status.Conditions))
		expectEqual(t, phase+": provisioned", strings.Contains(want, "InfrastructureReady"), ptr.Deref(capi.Machine.Status.Initialization.InfrastructureProvisioned, false))
		if infra.FailureReason != nil || infra.FailureMessage != nil {
			t.Errorf("%s: CAPA would not touch an AWSMachine with failure fields", phase)
		}

		back := &mapiv1.Machine{}
		plain.MachineStatusToMAPI(capi, back)
		back.Status.ProviderStatus = machine.Status.ProviderStatus
		expectEqual(t, phase+": the way back", machine.Status, back.Status)
	}
}

func TestInstanceStatusBothWays(t *testing.T) {
	capi, infra := mirrorOf(t, runningMachine())
	if !infra.Ready || !infra.Interruptible || *infra.InstanceState != "running" || *infra.DedicatedHost.ID != "h-1" || len(infra.Addresses) != 2 {
		t.Errorf("the AWSMachine's status is %+v", infra)
	}

	back := &mapiv1.Machine{}
	plain.MachineStatusToMAPI(capi, back)
	var got mapiv1.AWSMachineProviderStatus
	recode(back.Status.ProviderStatus, &got)
	expectEqual(t, "providerStatus", []string{"i-0123", "running", "h-1", "MachineCreation"},
		[]string{*got.InstanceID, *got.InstanceState, got.DedicatedHost.ID, trueConditions(got.Conditions)})
}

func TestStatusThatCAPIWouldRejectIsLeftOut(t *testing.T) {
	machine := runningMachine()
	machine.Status.Addresses = []corev1.NodeAddress{{Type: "Other", Address: "a"}, {Type: corev1.NodeExternalDNS}}
	machine.Status.ErrorMessage = ptr.To(strings.Repeat("é", 20000))
	capi, _ := mirrorOf(t, machine)
	expectEqual(t, "addresses", 0, len(capi.Machine.Status.Addresses))
	expectEqual(t, "message", strings.Repeat("é", 10240), *capi.Machine.Status.Deprecated.V1Beta1.FailureMessage)
}

func TestAFailureForMissingInfrastructureEndsWithItsReturn(t *testing.T) {
	const missed = "Machine infrastructure resource AWSMachine ns/web has been deleted after provisioning was completed"
	phaseAfter := func(message string, hasInfra bool) string {
		capi, _ := mirrorOf(t, runningMachine())
		capi.Machine.Status.Deprecated.V1Beta1.FailureMessage = &message
		if !hasInfra {
			capi.Infra = nil
		}
		back := &mapiv1.Machine{}
		plain.MachineStatusToMAPI(capi, back)
		return *back.Status.Phase
	}
	expectEqual(t, "restored", mapiv1.PhaseRunning, phaseAfter(missed, true))
	expectEqual(t, "still missing", mapiv1.PhaseFailed, phaseAfter(missed, false))
	expectEqual(t, "another failure", mapiv1.PhaseFailed, phaseAfter("the instance is terminated", true))
}

func TestRoutineStatusChangesNothingInAMirror(t *testing.T) {
	machine := runningMachine()
	machine.Status.NodeRef.UID = "known to Machine API alone"
	capi, infra := mirrorOf(t, machine)

	// As Cluster API leaves it after a handover.
	status := &capi.Machine.Status
	slices.Reverse(status.Addresses)
	status.LastUpdated = metav1.Now()
	for i := range status.Conditions {
		status.Conditions[i].Message, status.Conditions[i].LastTransitionTime = "in Cluster API's words", longAgo
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, ObservedGeneration: 1})
	mirror := machine.DeepCopy()
	plain.MachineStatusToMAPI(capi, mirror)
	expectEqual(t, "the Machine API mirror", machine, mirror)

	wantStatus, wantInfra := status.DeepCopy(), infra.DeepCopy()
	machine.Status.Conditions = []mapiv1.Condition{{Type: mapiv1.MachineDrainable, Status: corev1.ConditionTrue}}
	plain.MachineStatusToCAPI(machine, capi)
	expectEqual(t, "the Cluster API mirror", wantStatus, status)
	expectEqual(t, "its AWSMachine", wantInfra, infra)
}

func TestMachineSetStatusBothWays(t *testing.T) {
	for want, counts := range map[string][2]int32{
		"MachinesReady MachinesUpToDate":             {2, 2},
		"MachinesUpToDate ScalingUp":                 {1, 0},
		"MachinesReady MachinesUpToDate ScalingDown": {3, 3},
	} {
		set, capi := cases.Case{}.MAPISet(), cases.Case{}.CAPISet().MachineSet
		set.Generation, capi.Generation = 4, 7
		set.Status = mapiv1.MachineSetStatus{
			Replicas: counts[0], FullyLabeledReplicas: 1, ReadyReplicas: counts[1], AvailableReplicas: counts[1] / 2, ObservedGeneration: 4,
			LabelSelector: mo + "cluster-api-machineset=web", ErrorReason: ptr.To(mapiv1.InvalidConfigurationMachineSetError), ErrorMessage: ptr.To("why"),
		}
		plain.MachineSetStatusToCAPI(set, capi)
		expectEqual(t, "true conditions", want, trueConditions(capi.Status.Conditions))
		expectEqual(t, "selector", "cluster.x-k8s.io/cluster-name=demo,"+set.Status.LabelSelector, capi.Status.Selector)
		expectEqual(t, "ready", counts[1], *capi.Status.ReadyReplicas)

		back := set.DeepCopy()
		back.Status = mapiv1.MachineSetStatus{}
		plain.MachineSetStatusToMAPI(capi, back)
		expectEqual(t, "the way back", set.Status, back.Status)

		settled := capi.DeepCopy()
		plain.MachineSetStatusToCAPI(set, capi)
		expectEqual(t, "a second pass", settled, capi)

		set.Generation, capi.Generation = 5, 8
		plain.MachineSetStatusToCAPI(set, capi)
		expectEqual(t, "observedGeneration before the source has seen its spec", int64(7), capi.Status.ObservedGeneration)
	}
}
