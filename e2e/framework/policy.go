package framework

import (
	"errors"
	"strings"
	"sync"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SiteRule is what the policies of Forbid say.
const SiteRule = "not allowed here"

// Forbid installs a site's own policy against the updates to an object for which the CEL condition holds. It returns
// once that denies the example, which is a merge patch.
func (t *T) Forbid(obj client.Object, condition, example string) (allow func()) {
	kind, err := t.Client.GroupVersionKindFor(obj)
	t.Expect(err).NotTo(HaveOccurred())
	name := metav1.ObjectMeta{Name: Name("site")}
	rule := admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{"*"}, Resources: []string{strings.ToLower(kind.Kind) + "s"}}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames:      []string{obj.GetName()},
			RuleWithOperations: admissionv1.RuleWithOperations{Rule: rule, Operations: []admissionv1.OperationType{admissionv1.Update}},
		}}},
		Validations: []admissionv1.Validation{{Expression: "!(" + condition + ")", Message: SiteRule}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	t.Expect(errors.Join(t.Client.Create(t.Ctx, policy), t.Client.Create(t.Ctx, binding))).To(Succeed())
	exempt := t.PastPolicies().Client
	try := func() error {
		return exempt.Patch(t.Ctx, obj.DeepCopyObject().(client.Object), MergePatch("%s", example), client.DryRunAll)
	}
	t.Eventually(try).Should(MatchError(ContainSubstring(SiteRule)))
	return sync.OnceFunc(func() {
		t.Expect(errors.Join(t.Client.Delete(t.Ctx, binding), t.Client.Delete(t.Ctx, policy))).To(Succeed())
		t.Eventually(func() error { return client.IgnoreNotFound(try()) }).Should(Succeed())
	})
}
