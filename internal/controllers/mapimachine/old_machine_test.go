package mapimachine_test

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// denyEditsWithoutAMI does to this Machine what Machine API's webhook does, which sees no write to the status.
func (s subject) denyEditsWithoutAMI() {
	meta := metav1.ObjectMeta{Name: s.name}
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{mapiv1.GroupName}, APIVersions: []string{"*"}, Resources: []string{"machines"}},
	}
	s.Expect(api.Create(s.ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{ResourceNames: []string{s.name}, RuleWithOperations: rule}}},
		Validations: []admissionv1.Validation{{
			Expression: "has(dyn(object.spec).providerSpec.value.ami.id)", Message: "ami.id is required", Reason: new(metav1.StatusReasonForbidden),
		}},
	}})).To(Succeed())
	s.Expect(api.Create(s.ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: s.name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})).To(Succeed())
	s.Eventually(func() error {
		return api.Patch(s.ctx, s.machine(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`)), client.DryRunAll)
	}).Should(MatchError(ContainSubstring("ami.id is required")))
}

func TestAnOldMachineThatTheWebhookRejectsGetsItsStatusAndItsNode(t *testing.T) {
	s := newSubject(t)
	s.create(`{spec: {metadata: {labels: {role: old}}}}`, "")
	s.Eventually(s.phase).Should(Equal("Provisioned"))

	// It is made old while it is paused, so that it is not annotated again before the webhook is there.
	s.patch(s.machine(), `{"status": {"authoritativeAPI": "Migrating", "synchronizedAPI": "ClusterAPI"}}`)
	s.Eventually(s.condition("Paused")).Should(HavePrefix("True"))
	s.patch(s.machine(), `{"metadata": {"annotations": null}, "spec": {"providerSpec": {"value": {"ami": {"id": null, "filters": [{"name": "a", "values": ["b"]}]}}}}}`)
	s.denyEditsWithoutAMI()
	s.patch(s.machine(), `{"status": {"authoritativeAPI": "MachineAPI", "phase": null, "addresses": null}}`)

	s.register(nil)
	s.Eventually(s.phase).Should(Equal("Running"))
	s.Expect(s.machine()).To(And(HaveField("Status.NodeRef.Name", s.name), HaveField("Status.Addresses", Not(BeEmpty())), HaveField("Annotations", BeEmpty())))
	s.Expect(s.node().Labels).To(HaveKeyWithValue("role", "old"))
	s.Eventually(s.events).Should(ContainElement(MatchRegexp("^FailedUpdate: .*ami.id is required")))

	s.patch(s.machine(), `{"spec": {"providerSpec": {"value": {"ami": {"id": "ami-1"}}}}}`)
	s.Eventually(s.machine).Should(HaveField("Annotations", HaveKey(keys.MetadataOptionsAnnotation)))
}
