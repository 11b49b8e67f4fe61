package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// auditFlags make the API server log every request of our controllers.
func (s *Sandbox) auditFlags() map[string]string {
	return map[string]string{
		"audit-policy-file": filepath.Join(s.Root, "e2e", "sandbox", "deploy_audit.yaml"),
		"audit-log-path":    s.AuditLog(),
		"audit-log-maxsize": "4096", // MiB, so that it is never rotated.
	}
}

// AuditLog returns the path of the API server's record of those requests.
func (s *Sandbox) AuditLog() string { return filepath.Join(s.runDir(), "audit.jsonl") }

type auditEvent struct {
	User           authenticationv1.UserInfo `json:"user"`
	Verb           string                    `json:"verb"`
	RequestURI     string                    `json:"requestURI"`
	ResponseStatus metav1.Status             `json:"responseStatus"`
}

// Forbidden lists the requests of our controllers that RBAC or one of our policies has refused since the start.
func (s *Sandbox) Forbidden() ([]string, error) {
	log, err := os.ReadFile(s.AuditLog())
	if err != nil {
		return nil, err
	}
	var refused []string
	for line := range strings.Lines(string(log)) {
		if !strings.Contains(line, `"code":403`) || !strings.HasSuffix(line, "\n") {
			continue
		}
		var event auditEvent
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			return nil, err
		}
		if lacksPermission(event.ResponseStatus) {
			refused = append(refused, fmt.Sprintf("%s: %s %s: %s", event.User.Username, event.Verb, event.RequestURI, event.ResponseStatus.Message))
		}
	}
	slices.Sort(refused)
	return slices.Compact(refused), nil
}

// lacksPermission leaves out the refusals that no manifest of ours could prevent.
func lacksPermission(status metav1.Status) bool {
	_, policy, byPolicy := strings.Cut(status.Message, "ValidatingAdmissionPolicy '")
	if byPolicy {
		return strings.HasPrefix(policy, "machine-handover-")
	}
	return status.Code == http.StatusForbidden && !strings.Contains(status.Message, "admission webhook") &&
		!apierrors.HasStatusCause(&apierrors.StatusError{ErrStatus: status}, corev1.NamespaceTerminatingCause)
}
