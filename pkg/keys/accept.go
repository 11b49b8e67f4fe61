package keys

import (
	"slices"
	"strings"
)

// AcceptLossAnnotation lists, separated by commas, what an admin agrees to lose. On a set it covers the members.
const AcceptLossAnnotation = "machine-handover.io/accept-loss"

// What it can list, besides the fields that only Cluster API has.
const (
	// LossOfVolumeTags lets CAPA put a Machine's tags on the PersistentVolumes of its instance.
	LossOfVolumeTags = "volumeTags"
	// LossOfEndpoints lets CAPA pass by the cluster's own EC2 endpoint.
	LossOfEndpoints = "serviceEndpoints"
	// LossOfAutoscaling lets a request stand while the autoscaler leaves its set alone.
	LossOfAutoscaling = "autoscaling"
	// LossOfMirroring lets OpenShift's controllers have a pair that they cannot convert.
	LossOfMirroring = "mirroring"
)

// AcceptedLosses returns what the annotation lists.
func AcceptedLosses(annotations map[string]string) []string {
	return strings.FieldsFunc(annotations[AcceptLossAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
}

// Accepts reports whether it lists that loss.
func Accepts(annotations map[string]string, loss string) bool {
	return slices.Contains(AcceptedLosses(annotations), loss)
}
