package framework

import (
	"strings"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// cleanUp deletes the test's objects, and checks that no instance outlives them.
func (t *T) cleanUp() {
	for _, stop := range t.stops {
		stop()
	}
	deleter := t.PastPolicies().Client // They would take some of this for an accident.
	t.Eventually(func(g Gomega) {
		left := append(t.Own(&policyv1.PodDisruptionBudgetList{}, &corev1.PodList{}), t.Fleet()...)
		machinesLeft := len(t.Own(&clusterv1.MachineSetList{}, &clusterv1.MachineList{})) > 0
		for _, obj := range left {
			switch obj.(type) {
			case *awsv1.AWSMachine, *awsv1.AWSMachineTemplate:
				if machinesLeft {
					continue
				}
			}
			t.unblock(obj)
			if obj.GetDeletionTimestamp() == nil {
				g.Expect(client.IgnoreNotFound(deleter.Delete(t.Ctx, obj))).To(Succeed())
			}
		}
		g.Expect(Names(left)).To(BeEmpty(), "left after clean-up")
	}).WithPolling(5 * pollInterval).Should(Succeed())
	for _, secret := range t.Own(&corev1.SecretList{}) {
		t.Expect(client.IgnoreNotFound(t.Client.Delete(t.Ctx, secret))).To(Succeed())
	}
	tally := t.EC2()
	t.Expect(tally.Terminated).To(Equal(tally.Launched), "an instance has outlived its Machine")
}

// Hold is a finalizer with which a test keeps an object in deletion. Clean-up removes it.
const Hold = "e2e.machine-handover.io/hold"

// unblock removes what a failed test may have left in the way of a deletion. On a mirror that is denied, and needless.
func (t *T) unblock(obj client.Object) {
	before := obj.DeepCopyObject().(client.Object)
	changed := controllerutil.RemoveFinalizer(obj, Hold)
	if machine, isMAPI := obj.(*mapiv1.Machine); isMAPI && len(machine.Spec.LifecycleHooks.PreDrain)+len(machine.Spec.LifecycleHooks.PreTerminate) > 0 {
		machine.Spec.LifecycleHooks, changed = mapiv1.LifecycleHooks{}, true
	}
	for key, value := range obj.GetAnnotations() {
		if strings.Contains(key, ".delete.hook.machine.cluster.x-k8s.io/") || key == clusterv1.PausedAnnotation && !strings.HasPrefix(value, "machine-handover/") {
			delete(obj.GetAnnotations(), key)
			changed = true
		}
	}
	if changed {
		_ = t.Client.Patch(t.Ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	}
}
