// Package membership keeps the record of which set a Machine belongs to, and the rules by which a set takes back its
// members after a restore. mapi-machine and sync share them.
package membership

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func prefix(obj metav1.Object) string { return "v1/" + obj.GetName() + "/" }

// Recorded returns the set that the object's record names, or "" for none. A copy under another name has no record.
func Recorded(obj metav1.Object) (set string, found bool) {
	if obj == nil {
		return "", false
	}
	if set, found = strings.CutPrefix(obj.GetAnnotations()[keys.RecordAnnotation], prefix(obj)); found {
		return set, true
	}
	_, found = obj.GetAnnotations()[keys.NotAdoptedAnnotation]
	return "", found
}

// Record writes the record.
func Record(obj metav1.Object, set string) {
	keys.SetAnnotation(obj, keys.RecordAnnotation, prefix(obj)+set)
	delete(obj.GetAnnotations(), keys.NotAdoptedAnnotation)
}

// generatedName matches the names that sets give their Machines.
var generatedName = regexp.MustCompile(`^(.+)-[bcdfghjklmnpqrstvwxz24-9]{5}$`)

// Guess returns the sets that a Machine's label and name point to. It is for a Machine with neither owner nor record.
func Guess(machine metav1.Object) (sets []string) {
	if label := machine.GetLabels()[mapi.SetLabel]; label != "" {
		sets = append(sets, label)
	}
	if match := generatedName.FindStringSubmatch(machine.GetName()); match != nil {
		sets = append(sets, match[1])
	}
	return slices.Compact(sets)
}

// IsUnownedMirror reports whether a Machine API Machine is a mirror without a controller.
func IsUnownedMirror(machine client.Object) bool {
	return metav1.GetControllerOfNoCopy(machine) == nil && mapi.LeaderOf(machine) == mapi.ClusterAPI
}

// MayBelongTo is Machine API's rule for which of the Machines that a set selects count as its replicas. Any orphan
// does, but for a mirror and for what has been restored: those go by their record.
func MayBelongTo(machine, set client.Object) bool {
	if owner := metav1.GetControllerOfNoCopy(machine); owner != nil {
		return owner.UID == set.GetUID()
	}
	switch recorded, found := Recorded(machine); {
	case role.Surplus(machine):
		return false
	case !role.Held(machine) && !IsUnownedMirror(machine):
		return true
	case found:
		return recorded == set.GetName()
	}
	return role.Held(machine) || slices.Contains(Guess(machine), set.GetName())
}
