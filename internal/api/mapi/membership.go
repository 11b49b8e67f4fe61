package mapi

import (
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SetLabel is the label by which OpenShift's MachineSets select their Machines. Its value is usually the set's name.
const SetLabel = "machine.openshift.io/cluster-api-machineset"

// generatedName matches what the API server makes of a set's generateName.
var generatedName = regexp.MustCompile(`^(.+)-[bcdfghjklmnpqrstvwxz24-9]{5}$`)

// SetsNamedBy returns the sets that a Machine's label and name point to. They are all that is left of its membership
// after a restore, which drops owner references.
func SetsNamedBy(machine metav1.Object) []string {
	var names []string
	if label := machine.GetLabels()[SetLabel]; label != "" {
		names = append(names, label)
	}
	if match := generatedName.FindStringSubmatch(machine.GetName()); match != nil {
		names = append(names, match[1])
	}
	return slices.Compact(names)
}

// IsUnownedMirror reports whether a Machine is a mirror without a controller. Only sync may give it one.
func IsUnownedMirror(machine client.Object) bool {
	return metav1.GetControllerOfNoCopy(machine) == nil && leaderOf(machine) == ClusterAPI
}

// MayBelongTo is Machine API's rule for which of the Machines that a set selects count as its replicas. An unowned
// mirror counts only if it names the set: it is then a member whose owner sync has yet to restore.
func MayBelongTo(machine, set client.Object) bool {
	if owner := metav1.GetControllerOfNoCopy(machine); owner != nil {
		return owner.UID == set.GetUID()
	}
	return !IsUnownedMirror(machine) || slices.Contains(SetsNamedBy(machine), set.GetName())
}
