package keys

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A rehearsal is one Cluster API Machine. Cluster API copies its labels and annotations to its Node.
const (
	// RehearsalLabel is on the Machine and the Node.
	RehearsalLabel = "machine-handover.io/rehearsal"
	// LifetimeAnnotation reads v1/<Machine>/<duration>. sync deletes that very Machine so long after its creation.
	LifetimeAnnotation = "machine-handover.io/lifetime"
	// ModelAnnotation reads v1/<instance>: the member's instance with which mapi-machine is to compare the rehearsal's.
	ModelAnnotation = "machine-handover.io/model"
	// ComparisonAnnotation is mapi-machine's answer, on the Node.
	ComparisonAnnotation = "machine-handover.io/comparison"

	// ModelPrefix starts the value of ModelAnnotation.
	ModelPrefix = "v1/"
	// ComparisonVersion is that of Comparison.
	ComparisonVersion = 1
)

// RehearsalTaint keeps workloads off a rehearsal's Node. A cordon would not do: the machine-config daemon lifts it.
var RehearsalTaint = corev1.Taint{Key: RehearsalLabel, Effect: corev1.TaintEffectNoExecute}

// IsRehearsal reports whether a Machine or Node is a rehearsal's.
func IsRehearsal(obj metav1.Object) bool { return lo.HasKey(obj.GetLabels(), RehearsalLabel) }

// SetLifetime has sync delete a rehearsal's Machine, which must have its name.
func SetLifetime(machine metav1.Object, lifetime time.Duration) {
	SetAnnotation(machine, LifetimeAnnotation, "v1/"+machine.GetName()+"/"+lifetime.String())
}

// Expiry returns when a rehearsal's Machine is to go. A copy under another name never is.
func Expiry(machine metav1.Object) (_ time.Time, expires bool) {
	text, own := strings.CutPrefix(machine.GetAnnotations()[LifetimeAnnotation], "v1/"+machine.GetName()+"/")
	lifetime, err := time.ParseDuration(text)
	return machine.GetCreationTimestamp().Add(lifetime), own && err == nil && IsRehearsal(machine)
}

// Comparison is the value of ComparisonAnnotation, as JSON.
type Comparison struct {
	Version     int          `json:"version"`
	Differences []Difference `json:"differences,omitempty"`
	// Error says why there is no comparison.
	Error string `json:"error,omitempty"`
}

// Difference is a field in which a rehearsal is not like a member. A value is empty where the field is absent.
type Difference struct {
	Field     string `json:"field"`
	Member    string `json:"member,omitempty"`
	Rehearsal string `json:"rehearsal,omitempty"`
}

// Differences compares two sets of fields, in the order of their names.
func Differences(member, rehearsal map[string]string) (differences []Difference) {
	for _, field := range slices.Sorted(maps.Keys(lo.Assign(member, rehearsal))) {
		if member[field] != rehearsal[field] {
			differences = append(differences, Difference{field, member[field], rehearsal[field]})
		}
	}
	return differences
}
