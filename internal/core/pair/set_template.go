package pair

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// SetIsActive reports whether the Machine's set runs under Cluster API.
func (p *Pair) SetIsActive() bool {
	return p.Set != nil && p.Set.CAPI != nil && !p.Set.IsMirror(CAPI)
}

// Forced returns a copy of a Cluster API Machine as its set leaves it: an active set applies parts of its template to
// every member, paused or not. Aiming for that result is what keeps sync from fighting the set's controller.
// It returns nil if there is no such set, or if that would not count the Machine.
func (p *Pair) Forced(obj client.Object) *clusterv1.Machine {
	if p.Set == nil || !p.Set.Selector(CAPI).Matches(labels.Set(p.Selectable(obj).GetLabels())) {
		return nil
	}
	template := &p.Set.CAPI.(*clusterv1.MachineSet).Spec.Template
	machine := obj.(*clusterv1.Machine).DeepCopy()
	machine.Labels = labels.Merge(machine.Labels, template.Labels)
	machine.Labels[clusterv1.MachineSetNameLabel] = format.MustFormatValue(p.Set.Name)
	machine.Annotations = labels.Merge(machine.Annotations, template.Annotations)

	spec, from := &machine.Spec, template.Spec.DeepCopy()
	spec.Bootstrap.DataSecretName = cmp.Or(from.Bootstrap.DataSecretName, spec.Bootstrap.DataSecretName)
	spec.MinReadySeconds = cmp.Or(from.MinReadySeconds, spec.MinReadySeconds)
	spec.Deletion.NodeDrainTimeoutSeconds = cmp.Or(from.Deletion.NodeDrainTimeoutSeconds, spec.Deletion.NodeDrainTimeoutSeconds)
	spec.Deletion.NodeDeletionTimeoutSeconds = cmp.Or(from.Deletion.NodeDeletionTimeoutSeconds, spec.Deletion.NodeDeletionTimeoutSeconds)
	spec.Deletion.NodeVolumeDetachTimeoutSeconds = cmp.Or(from.Deletion.NodeVolumeDetachTimeoutSeconds, spec.Deletion.NodeVolumeDetachTimeoutSeconds)
	for _, gate := range from.ReadinessGates {
		spec.ReadinessGates = upsert(spec.ReadinessGates, gate, func(g clusterv1.MachineReadinessGate) bool { return g.ConditionType == gate.ConditionType })
	}
	for _, taint := range from.Taints {
		spec.Taints = upsert(spec.Taints, taint, func(t clusterv1.MachineTaint) bool { return t.Key == taint.Key && t.Effect == taint.Effect })
	}
	// Server-side apply chooses the order of the list.
	if stored, exists := p.CAPI.(*clusterv1.Machine); exists && lo.ElementsMatch(stored.Spec.Taints, spec.Taints) {
		spec.Taints = slices.Clone(stored.Spec.Taints)
	}
	return machine
}

// Selectable returns a member with the label that Cluster API gives its own, if the set selects by that one.
func (p *Pair) Selectable(machine client.Object) client.Object {
	if p.Set == nil || p.MAPI == nil || p.Set.MAPI != nil && !p.Set.Selector(MAPI).Matches(labels.Set(p.MAPI.GetLabels())) {
		return machine
	}
	if name, selects := p.Set.Selector(CAPI).RequiresExactMatch(clusterv1.MachineSetNameLabel); selects {
		machine = Copy(machine)
		machine.SetLabels(labels.Merge(machine.GetLabels(), map[string]string{clusterv1.MachineSetNameLabel: name}))
	}
	return machine
}

func upsert[T any](list []T, item T, sameKey func(T) bool) []T {
	if i := slices.IndexFunc(list, sameKey); i >= 0 {
		list[i] = item
		return list
	}
	return append(list, item)
}

// CameFromMachineAPI reports whether a Cluster API Machine is, or by its label once was, one of a pair. What was written
// for Cluster API alone is left to its ways.
func (p *Pair) CameFromMachineAPI() bool {
	return p.MAPI != nil || p.Set != nil && p.Set.MAPI != nil || lo.HasKey(p.CAPI.GetLabels(), mapi.SetLabel)
}
