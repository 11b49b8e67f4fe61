package handover

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// checkForcedByHandover looks at what Cluster API would make of a Machine that it takes over.
func checkForcedByHandover(p *pair.Pair, converted pair.Converted) *Obstacle {
	switch machine, toCAPI := converted.Object.(*clusterv1.Machine); {
	case !toCAPI:
		return nil
	case p.SetIsActive():
		return checkForced(p, machine)
	default:
		return checkNode(p, machine)
	}
}

// checkForced refuses a member whose own values its set's template would overwrite, or whose Node it would give a
// taint or a role.
func checkForced(member *pair.Pair, machine *clusterv1.Machine) *Obstacle {
	forced := member.Forced(machine)
	if forced == nil {
		return checkNode(member, machine)
	}
	for _, taint := range forced.Spec.Taints {
		if !slices.ContainsFunc(machine.Spec.Taints, func(own clusterv1.MachineTaint) bool {
			return own.Key == taint.Key && own.Value == taint.Value && own.Effect == taint.Effect
		}) {
			return refused("the Node of Machine %s would get the taint %s from its set's template: make the Machine's spec.taints match the template's, or replace it",
				member.Name, (&corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}).ToString())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(forced.Labels)) {
		// Every kubelet outside the control plane gives its Node the role worker.
		if role, isRole := strings.CutPrefix(key, clusterv1.NodeRoleLabelPrefix+"/"); isRole && role != "worker" && !lo.HasKey(machine.Labels, key) {
			return refused("the Node of Machine %s would get the role %s from its set's template, which can reboot it: "+
				"add the label %s to the Machine's spec.metadata.labels, or take it out of the template", member.Name, role, key)
		}
	}
	const overwritten = "the %s %s of Machine %s would change from %q to %q, which is in its set's template: " +
		"give both the same value, or take it out of the template"
	if key := firstChanged(machine.Labels, forced.Labels); key != "" {
		return refused(overwritten, "label", key, member.Name, machine.Labels[key], forced.Labels[key])
	}
	switch key := firstChanged(machine.Annotations, forced.Annotations); {
	case strings.Contains(key, ".delete.hook.machine.cluster.x-k8s.io/"):
		return refused("Machine %s would lose its hook %s to one of that name in its set's template: rename one, or give both the same owner", member.Name, key)
	case key != "":
		return refused(overwritten, "annotation", key, member.Name, machine.Annotations[key], forced.Annotations[key])
	}
	return checkNode(member, forced)
}

func firstChanged(own, forced map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if own[key] != forced[key] && key != clusterv1.MachineSetNameLabel {
			return key
		}
	}
	return ""
}
