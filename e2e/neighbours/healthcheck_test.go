package neighbours

import (
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
)

// sick is a Node condition that nothing else sets.
const sick corev1.NodeConditionType = "KernelDeadlock"

// check creates a Machine API health check for the sets.
func check(t *f.T, limit int, sets ...string) *mapiv1.MachineHealthCheck {
	obj := &mapiv1.MachineHealthCheck{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: t.Name},
		Spec: mapiv1.MachineHealthCheckSpec{
			Selector:            metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: sandbox.SetLabel, Operator: metav1.LabelSelectorOpIn, Values: sets}}},
			UnhealthyConditions: []mapiv1.UnhealthyCondition{{Type: sick, Status: corev1.ConditionTrue, Timeout: metav1.Duration{Duration: time.Second}}},
			MaxUnhealthy:        new(intstr.FromInt(limit)),
		},
	}
	t.Create(obj)
	return obj
}

func sicken(t *f.T, node *corev1.Node, status corev1.ConditionStatus) {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":%q,"lastTransitionTime":%q}]}}`, sick, status, time.Now().Add(-time.Minute).Format(time.RFC3339))
	t.ExpectWithOffset(1, t.Client.Status().Patch(t.Ctx, node, client.RawPatch(types.StrategicMergePatchType, patch))).To(Succeed())
}

// expectReplaced waits for the nth repair of a set, and sees that no other follows.
func expectReplaced(t *f.T, set f.Set, m f.Machine, replicas, nth int) []f.Machine {
	t.AwaitGone(m)
	members := set.AwaitMembers(replicas)
	t.ExpectEC2(replicas+nth, nth)
	return members
}

func healthCheckCases(c *f.Cases) {
	for _, source := range f.BothSides {
		target := mapi.Other(source)
		c.It(fmt.Sprintf("replaces a sick Node once before, during and after a handover to %s", target), func(t *f.T) {
			set, members := t.StartSet(source, 1)
			check(t, 1, set.Name)
			sicken(t, members[0].Node(), corev1.ConditionTrue)
			members = expectReplaced(t, set, members[0], 1, 1)

			node := members[0].Node()
			t.Patch(set.MAPI(), `{"spec":{"authoritativeAPI":%q,"template":{"spec":{"authoritativeAPI":%[1]q}}}}`, target)
			t.Request(target, members[0])
			sicken(t, node, corev1.ConditionTrue)
			members = expectReplaced(t, set, members[0], 1, 2)

			t.AwaitSettled(target, set)
			if f.Authority(members[0]) != target {
				t.HandOver(target, members[0])
			}
			sicken(t, members[0].Node(), corev1.ConditionTrue)
			expectReplaced(t, set, members[0], 1, 3)
		})
	}

	c.SlowIt("replaces none of a mixed fleet over its limit", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 3)
		t.HandOver(f.CAPI, set, members[0])
		sicken(t, members[0].Node(), corev1.ConditionTrue)
		sicken(t, members[1].Node(), corev1.ConditionTrue)
		obj := check(t, 1, set.Name)
		t.Until(func(g Gomega) {
			g.Expect(f.Get(t, obj.Namespace, obj.Name, obj).Status.Conditions).To(ContainElement(HaveField("Reason", mapiv1.TooManyUnhealthyReason)))
		})
		t.ExpectEC2(3, 0)
		sicken(t, members[1].Node(), corev1.ConditionFalse)
		expectReplaced(t, set, members[0], 3, 1)
	})

	c.SlowIt("replaces a Machine under Cluster API whose instance is gone", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		t.HandOver(f.CAPI, set, members[0])
		check(t, 1, set.Name)
		t.Expect(ec2.NewFromConfig(sb.AWS).TerminateInstances(t.Ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{*members[0].AWS().Spec.InstanceID}})).NotTo(BeNil())
		t.Patch(members[0].AWS(), `{"metadata":{"annotations":{"e2e":"look now, not at the next resync"}}}`)
		expectReplaced(t, set, members[0], 1, 1)
	})
}

// It runs alone, so that these are all the mirrors there are.
var _ = It("OpenShift's machine-healthcheck replaces every moved Machine when all are sick at once, though their Nodes are ready", f.Slow, func() {
	t := f.New(env)
	set, members := t.StartSet(f.CAPI, 2)
	for _, m := range members {
		sicken(t, m.Node(), corev1.ConditionTrue)
	}
	check(t, 2, set.Name)
	t.AwaitGone(members[0])
	expectReplaced(t, set, members[1], 2, 2)
})

const noHealthChecks = "openshift-cluster-api-deny-unsupported-resources"

func repairAfterRetire(t *f.T) {
	var sets []f.Set
	for _, suffix := range []string{"-a", "-b", "-kept"} {
		obj := t.WorkerSet(suffix, f.CAPI, 1)
		t.Create(obj)
		sets = append(sets, t.Set(obj.Name))
	}
	for _, set := range sets {
		set.AwaitMembers(1)
	}
	check(t, 1, sets[0].Name, sets[1].Name, sets[2].Name)
	patient := sets[1].Members()[0]
	node := patient.Node()

	oc := f.Shell{Kubeconfig: sb.Kubeconfig}.Within(t)
	plan := func() string { return oc.Try("handover", "retire", sets[0].Name, "--dry-run").Stdout }
	successor := func() *clusterv1.MachineHealthCheck {
		return f.Get(t, sandbox.CAPINamespace, t.Name+"-retired", &clusterv1.MachineHealthCheck{})
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: noHealthChecks}}
	if sb.Release == "5.0" {
		t.Expect(oc.Handover(1, "retire", sets[0].Name, "--yes")).To(MatchRegexp("refused: .*will lose its repair.*" + t.Name + ".*" + noHealthChecks + ".*--accept-loss repair"))
		t.Expect(oc.Handover(0, "retire", sets[0].Name, "--dry-run", "--accept-loss", "repair")).To(ContainSubstring("will lose its repair"))
		// From here on it is as on the older releases.
		t.Patch(binding, `{"spec":{"policyName":"none"}}`)
		defer t.Patch(binding, `{"spec":{"policyName":%q}}`, noHealthChecks)
	}
	t.Eventually(plan).Should(And(ContainSubstring(t.Name+"-retired"), Not(ContainSubstring("lose its repair"))))
	t.Expect(f.Exists(successor())).To(BeFalse())

	oc.Handover(0, "retire", sets[0].Name, "--yes")
	oc.Handover(0, "retire", sets[1].Name, "--yes")
	t.Until(func(g Gomega) { g.Expect(successor().Status.ExpectedMachines).To(HaveValue(BeEquivalentTo(2))) })
	sicken(t, node, corev1.ConditionTrue)
	t.AwaitGone(patient)
	t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 4, Terminated: 1}))
	t.ExpectEC2(4, 1)
}
