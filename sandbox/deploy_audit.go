package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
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
		"audit-policy-file": filepath.Join(s.Root, "sandbox", "deploy_audit.yaml"),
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
	ObjectRef      struct{ Name string }     `json:"objectRef"`
	ResponseStatus metav1.Status             `json:"responseStatus"`
}

// Writes lists the requests of our controllers that were meant to store something, since the start. It leaves out dry
// runs, reviews, and the Leases that stand for a process. Each reads like "patch /apis/...".
func (s *Sandbox) Writes() (writes []string, err error) {
	err = s.eachRequest(func(event auditEvent) {
		if event.Verb != "get" && event.Verb != "list" && event.Verb != "watch" && !storesNothing.MatchString(event.RequestURI) {
			writes = append(writes, event.Verb+" "+event.RequestURI)
		}
	})
	return writes, err
}

// RequestsAbout counts the requests of our controllers since the start that mention a name, reads and dry runs too.
func (s *Sandbox) RequestsAbout(name string) (count int, err error) {
	err = s.eachRequest(func(event auditEvent) {
		if strings.Contains(event.RequestURI+" "+event.ObjectRef.Name, name) {
			count++
		}
	})
	return count, err
}

var storesNothing = regexp.MustCompile(`dryRun=|reviews\b|/leases/(machine-handover-[a-z-]+|[a-z-]+-leader)\?`)

func (s *Sandbox) eachRequest(visit func(auditEvent)) error {
	log, err := os.ReadFile(s.AuditLog())
	if err != nil {
		return err
	}
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		visit(event)
	}
	return nil
}

// Forbidden lists the requests of our controllers that RBAC or one of our policies has refused since the start.
func (s *Sandbox) Forbidden() ([]string, error) {
	var refused []string
	err := s.eachRequest(func(event auditEvent) {
		if event.ResponseStatus.Code == http.StatusForbidden && lacksPermission(event.ResponseStatus) {
			refused = append(refused, fmt.Sprintf("%s: %s %s: %s", event.User.Username, event.Verb, event.RequestURI, event.ResponseStatus.Message))
		}
	})
	slices.Sort(refused)
	return slices.Compact(refused), err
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
