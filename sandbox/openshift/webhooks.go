package openshift

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Webhooks returns the registrations of Machine API's webhooks. Its operator writes the real ones, which name a Service
// that nothing routes to here. A spec of the takeover compares the two.
func Webhooks() (*admissionv1.MutatingWebhookConfiguration, *admissionv1.ValidatingWebhookConfiguration) {
	name := metav1.ObjectMeta{Name: "webhooks"}
	mutating := &admissionv1.MutatingWebhookConfiguration{TypeMeta: admissionKind("MutatingWebhookConfiguration"), ObjectMeta: name}
	validating := &admissionv1.ValidatingWebhookConfiguration{TypeMeta: admissionKind("ValidatingWebhookConfiguration"), ObjectMeta: name}
	for _, kind := range []string{"machine", "machineset"} {
		at := func(verb string) admissionv1.WebhookClientConfig {
			return admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Path: new(verb + "-machine-openshift-io-v1beta1-" + kind)}}
		}
		on := func(operations ...admissionv1.OperationType) []admissionv1.RuleWithOperations {
			return []admissionv1.RuleWithOperations{{
				Operations: operations, Rule: admissionv1.Rule{APIGroups: []string{mapiGroup}, APIVersions: []string{"v1beta1"}, Resources: []string{kind + "s"}},
			}}
		}
		mutating.Webhooks = append(mutating.Webhooks, admissionv1.MutatingWebhook{
			Name: "default." + kind + "." + mapiGroup, ClientConfig: at("/mutate"), Rules: on(admissionv1.Create),
			FailurePolicy: new(admissionv1.Ignore), SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		})
		validating.Webhooks = append(validating.Webhooks, admissionv1.ValidatingWebhook{
			Name: "validation." + kind + "." + mapiGroup, ClientConfig: at("/validate"), Rules: on(admissionv1.Create, admissionv1.Update),
			FailurePolicy: new(admissionv1.Ignore), SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		})
	}
	return mutating, validating
}
