package handover

import (
	"maps"
	"regexp"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// aboutTheMachine matches the keys that only Cluster API ever put on a Node, and that say whose Node it is.
var aboutTheMachine = regexp.MustCompile(`^(machine\.openshift\.io/cluster-api-|machine-handover\.io/|([^/]+\.)?machine\.cluster\.x-k8s\.io/|cluster\.x-k8s\.io/)`)

// checkNode refuses a Machine whose Node has a value of its own where Cluster API would write the Machine's.
func checkNode(p *pair.Pair, machine *clusterv1.Machine) *Obstacle {
	if p.Node == nil {
		return nil
	}
	// What the side in charge enforces on the Node is on its way there anyway.
	var enforced mapiv1.ObjectMeta
	switch authority := p.On(p.Leader()).(type) {
	case *mapiv1.Machine:
		enforced = authority.Spec.ObjectMeta
	case *clusterv1.Machine:
		enforced.Labels, enforced.Annotations = authority.Labels, authority.Annotations
	}
	overwritten := func(what, key, own, given string) *Obstacle {
		return refused("the Node %s has the %s %s=%s, and Cluster API would change that to %q, which Machine %s or its set's template has: "+
			"give the Node that value, or take the %[2]s off the Machine and the template", p.Node.Name, what, key, own, given, p.Name)
	}
	if key := firstOverwritten(ownKeys(p.Node, "labels", p.Node.Labels), machine.Labels, enforced.Labels); key != "" {
		return overwritten("label", key, p.Node.Labels[key], machine.Labels[key])
	}
	if key := firstOverwritten(ownKeys(p.Node, "annotations", p.Node.Annotations), machine.Annotations, enforced.Annotations); key != "" {
		return overwritten("annotation", key, p.Node.Annotations[key], machine.Annotations[key])
	}
	for _, own := range p.Node.Spec.Taints {
		for _, given := range machine.Spec.Taints {
			if own.Key == given.Key && own.Effect == given.Effect && own.Value != given.Value {
				return overwritten("taint", own.Key, own.Value+":"+string(own.Effect), given.Value)
			}
		}
	}
	return nil
}

// ownKeys leaves out what Cluster API wrote in an earlier time in charge, and nobody has changed since. Its field manager
// is named after its binary, so it is known by an annotation that only it sets.
func ownKeys(node *corev1.Node, field string, values map[string]string) map[string]string {
	for _, entry := range node.ManagedFields {
		var written fieldpath.Set
		if entry.FieldsV1 != nil && written.FromJSON(entry.FieldsV1.GetRawReader()) == nil &&
			written.Has(fieldpath.MakePathOrDie("metadata", "annotations", clusterv1.MachineAnnotation)) {
			values = lo.OmitBy(values, func(key, _ string) bool { return written.Has(fieldpath.MakePathOrDie("metadata", field, key)) })
		}
	}
	return values
}

func firstOverwritten(own, given, enforced map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if value, found := own[key]; found && value != given[key] && !lo.HasKey(enforced, key) && !aboutTheMachine.MatchString(key) {
			return key
		}
	}
	return ""
}
