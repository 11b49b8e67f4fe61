package convert

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const maxTaints = 64

var taintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

func (s *scope) taintsToCAPI(from []corev1.Taint) (into []clusterv1.MachineTaint) {
	for i, taint := range from {
		path := item(s.path("spec.taints"), i)
		switch {
		case slices.ContainsFunc(from[:i], func(earlier corev1.Taint) bool { return earlier.MatchTaint(&taint) }):
			s.noEffect(path, "an earlier taint has the same key and effect")
		case s.isReservedTaint(taint.Key):
			s.block(CodeInvalidValue, path+".key", "Cluster API does not let a Machine set "+taint.Key, "use another key, or remove the taint")
		case len(validation.IsQualifiedName(taint.Key)) > 0 || len(validation.IsValidLabelValue(taint.Value)) > 0 || !slices.Contains(taintEffects, taint.Effect):
			s.block(CodeInvalidValue, path, taint.ToString()+" is not a valid taint",
				"write its key and value like a label's, with the effect NoSchedule, PreferNoSchedule or NoExecute")
		case len(into) == maxTaints:
			s.block(CodeInvalidValue, path, fmt.Sprintf("Cluster API takes at most %d taints", maxTaints), "remove some")
		default:
			forSet(s.ignoredByCAPI, path, field{".timeAdded", taint.TimeAdded != nil})
			// Machine API, too, puts back a taint that is taken off the Node.
			into = append(into, clusterv1.MachineTaint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect, Propagation: clusterv1.MachineTaintPropagationAlways})
		}
	}
	return into
}

func (s *scope) ignoredByCAPI(path string) { s.noEffect(path, "Cluster API has no use for it") }

// isReservedTaint follows Cluster API's webhook.
func (s *scope) isReservedTaint(key string) bool {
	switch key {
	case clusterv1.NodeUninitializedTaint.Key, clusterv1.NodeOutdatedRevisionTaint.Key, nodeRolePrefix + masterRole:
		return true
	case nodeRolePrefix + "control-plane":
		return !s.controlPlane
	case corev1.TaintNodeOutOfService:
		return false
	}
	return strings.HasPrefix(key, "node.kubernetes.io/") || strings.HasPrefix(key, "node.cloudprovider.kubernetes.io/")
}

func (s *scope) taintsToMAPI(from []clusterv1.MachineTaint) (into []corev1.Taint) {
	for i, taint := range from {
		if taint.Propagation == clusterv1.MachineTaintPropagationOnInitialization {
			s.lose(item(s.path("spec.taints"), i) + ".propagation")
		}
		into = append(into, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return into
}
