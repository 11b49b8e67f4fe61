package roll

import (
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func surgeFor(set string) string { return "v1/" + set }

// newSurge returns what the set would create, less the labels by which it would count it.
func (v *view) newSurge() client.Object {
	const longestPrefix, suffix = 58, 5
	meta := metav1.ObjectMeta{
		Namespace: v.set.GetNamespace(), Name: lo.Substring(v.Root.Name+"-", 0, longestPrefix) + rand.String(suffix),
		Labels: lo.OmitByKeys(v.templateLabels(), v.membershipLabels()),
	}
	own := map[string]string{keys.SurgeAnnotation: surgeFor(v.Root.Name)}
	if set, ofMAPI := v.set.(*mapiv1.MachineSet); ofMAPI {
		meta.Annotations = lo.Assign(set.Spec.Template.Annotations, own)
		machine := &mapiv1.Machine{ObjectMeta: meta, Spec: *set.Spec.Template.Spec.DeepCopy()}
		machine.Spec.ProviderID, machine.Spec.AuthoritativeAPI = nil, pair.MAPI // A set adopts only a Machine of its own API.
		return machine
	}
	template := v.set.(*clusterv1.MachineSet).Spec.Template.DeepCopy()
	meta.Annotations = lo.Assign(template.Annotations, own)
	// CAPA may launch before Cluster API has added this, and cannot terminate once the Machine is gone.
	meta.Finalizers = []string{clusterv1.MachineFinalizer}
	template.Spec.InfrastructureRef.Kind, template.Spec.InfrastructureRef.Name = v.fleet.Facts.Provider().Machine.Name, meta.Name
	return &clusterv1.Machine{ObjectMeta: meta, Spec: template.Spec}
}

// newInfra returns the other half of a Cluster API surge. Nothing is launched until both exist.
func (v *view) newInfra(surge *pair.Pair) client.Object {
	infra := v.fleet.Facts.NewMachine(v.Root.Infra)
	infra.SetNamespace(surge.CAPI.GetNamespace())
	infra.SetName(surge.Name)
	infra.SetLabels(map[string]string{clusterv1.ClusterNameLabel: v.fleet.Facts.Name})
	infra.SetAnnotations(map[string]string{keys.SurgeAnnotation: surgeFor(v.Root.Name)})
	return infra
}

func (v *view) templateLabels() map[string]string {
	if set, ofMAPI := v.set.(*mapiv1.MachineSet); ofMAPI {
		return set.Spec.Template.Labels
	}
	return v.set.(*clusterv1.MachineSet).Spec.Template.Labels
}

// membershipLabels are as few as will keep the set off. No Machine can do without its cluster's name.
func (v *view) membershipLabels() []string {
	requirements, _ := v.Root.Selector(v.side).Requirements()
	selected := lo.Map(requirements, func(r labels.Requirement, _ int) string { return r.Key() })
	if named := []string{mapi.SetLabel, clusterv1.MachineSetNameLabel}; lo.Some(selected, named) {
		return named
	}
	return append(lo.Without(selected, mapiv1.MachineClusterIDLabel, clusterv1.ClusterNameLabel), clusterv1.MachineSetNameLabel)
}

// admit lets the set adopt a surge.
func (v *view) admit(surge metav1.Object) {
	surge.SetLabels(lo.Assign(surge.GetLabels(), v.templateLabels()))
	delete(surge.GetAnnotations(), keys.SurgeAnnotation)
}

// mark makes a member the first to go.
func (v *view) mark(member metav1.Object) {
	keys.SetAnnotation(member, lo.Ternary(v.side == pair.MAPI, keys.MAPIDeleteMark, keys.CAPIDeleteMark), history.RollMark)
}
