package plan

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// A Cluster API set applies its template to its members on the server. A label, hook or taint therefore leaves a
// member with the template's if, and only if, the set is that field's one owner.

const (
	setFieldManager  = "capi-machineset"
	ourFieldManagers = "machine-handover-"
	spotFieldManager = ourFieldManagers + "spot"
)

// entrust gives a set what its template gives a Machine, in place of us and the Machine's creator. Others keep theirs.
// That cannot wait for the set's first apply: what left the template before then would stay on the Machine for good.
// The entry is never empty: without any, the API server would make up an owner of everything.
// The spot label tells of the instance, whatever the template comes to say, so it keeps an owner of its own.
func entrust(p, set *pair.Pair, machine *clusterv1.Machine) {
	owned := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "name"))
	if ofCAPI, exists := set.CAPI.(*clusterv1.MachineSet); exists {
		template := &ofCAPI.Spec.Template
		given := keyPaths(template.Labels, template.Annotations, template.Spec.Taints)
		owned = owned.Union(given.Intersection(keyPaths(machine.Labels, machine.Annotations, machine.Spec.Taints)))
	}
	owners := slices.DeleteFunc(machine.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == setFieldManager || strings.HasPrefix(entry.Manager, ourFieldManagers) || isCreator(entry)
	})
	owners = append(owners, applied(setFieldManager, string(lo.Must(owned.ToJSON()))))
	if p.MAPI != nil && lo.HasKey(p.MAPI.GetLabels(), keys.SpotLabel) {
		owners = append(owners, applied(spotFieldManager, `{"f:metadata":{"f:labels":{"f:`+keys.SpotLabel+`":{}}}}`))
	}
	machine.SetManagedFields(owners)
}

func applied(manager, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: clusterv1.GroupVersion.String(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields),
	}
}

// isCreator recognises the entry of whoever created a Cluster API Machine in its set's place: we, OpenShift's
// controllers, or a restore.
func isCreator(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.FieldsV1 != nil &&
		strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+clusterv1.ClusterNameLabel+`"`)
}

// YieldToSet plans the write that frees a member under Cluster API from its creator, where Activate has not.
func YieldToSet(p *pair.Pair) Step {
	if p.Kind != pair.Machine || !p.SetIsActive() || !p.CameFromMachineAPI() || !pair.Present(p.CAPI) || p.IsMirror(pair.CAPI) ||
		keys.OwningSet(p.CAPI) == nil || !slices.ContainsFunc(p.CAPI.GetManagedFields(), isCreator) {
		return Step{}
	}
	return Step{Name: "YieldToSet", Side: pair.CAPI, Writes: Edit(Patch, p.CAPI, func(obj client.Object) { entrust(p, p.Set, obj.(*clusterv1.Machine)) })}
}

// ShelterMembers plans the writes that keep a set which returns to Cluster API from taking off its members what has
// left its template meanwhile. It sees only members that were read live.
func ShelterMembers(set *pair.Pair) Step {
	step := Step{Name: "Carry", Side: pair.CAPI, Confirm: pair.SelectedMembers}
	for _, member := range set.Members {
		if machine, exists := member.CAPI.(*clusterv1.Machine); exists && wouldLose(machine, &set.CAPI.(*clusterv1.MachineSet).Spec.Template) {
			step.Writes = append(step.Writes, Edit(Patch, machine, func(obj client.Object) { entrust(member, set, obj.(*clusterv1.Machine)) })...)
		}
	}
	return step
}

func wouldLose(machine *clusterv1.Machine, template *clusterv1.MachineTemplateSpec) bool {
	i := slices.IndexFunc(machine.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == setFieldManager })
	var owned fieldpath.Set
	if i < 0 || owned.FromJSON(machine.ManagedFields[i].FieldsV1.GetRawReader()) != nil {
		return false
	}
	kept := keyPaths(labels.Merge(template.Labels, labels.Set{clusterv1.MachineSetNameLabel: "", clusterv1.ClusterNameLabel: ""}), template.Annotations, template.Spec.Taints)
	return !keyPaths(machine.Labels, machine.Annotations, machine.Spec.Taints).Intersection(&owned).Difference(kept).Empty()
}

func keyPaths(labels, annotations map[string]string, taints []clusterv1.MachineTaint) *fieldpath.Set {
	paths := fieldpath.NewSet()
	for field, entries := range map[string]map[string]string{"labels": labels, "annotations": annotations} {
		for key := range entries {
			paths.Insert(fieldpath.MakePathOrDie("metadata", field, key))
		}
	}
	for _, taint := range taints {
		paths.Insert(fieldpath.MakePathOrDie("spec", "taints", fieldpath.KeyByFields("effect", string(taint.Effect), "key", taint.Key)))
	}
	return paths
}
