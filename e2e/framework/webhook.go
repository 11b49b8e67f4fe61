package framework

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// InstallWebhook has the handler see writes to objects whose names start with the test's, if the CEL condition holds.
func (t *T) InstallWebhook(resource, condition string, handler http.Handler) (remove func()) {
	server := httptest.NewTLSServer(handler)
	webhook := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: t.Name},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "e2e.machine-handover.io", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
			}},
			MatchConditions: []admissionv1.MatchCondition{{Name: "ours", Expression: fmt.Sprintf("object.metadata.?name.orValue('').startsWith(%q) && %s", t.Name, condition)}},
		}},
	}
	t.Create(webhook)
	return sync.OnceFunc(func() {
		t.Delete(webhook)
		server.Close()
	})
}
