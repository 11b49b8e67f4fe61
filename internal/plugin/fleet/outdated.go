package fleet

import (
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// Template returns the Cluster API form of the set in charge. Its Infra is nil if the template is missing.
func (g *Group) Template() pair.Converted {
	if InCharge(g.Root) == pair.CAPI || g.Root.MAPI == nil {
		return pair.Converted{Object: g.Root.CAPI, Infra: g.Root.Infra}
	}
	converted, _ := g.Root.ConvertPartly(pair.CAPI) // It fails only in the other direction.
	return converted
}

// Outdated names, for each member that is not what its set would make now, the fields that differ.
func (g *Group) Outdated() map[string][]string {
	outdated := map[string][]string{}
	for _, member := range g.Members {
		if fields := g.Unlike(member); len(fields) > 0 && !Leaving(member) {
			outdated[member.Name] = fields
		}
	}
	return outdated
}

// Unlike is Outdated for one Machine, which need not be a member yet.
func (g *Group) Unlike(machine *pair.Pair) []string {
	fields := g.unlikeAtLaunch(machine)
	set, setExists := g.Root.MAPI.(*mapiv1.MachineSet)
	ofMAPI, exists := machine.MAPI.(*mapiv1.Machine)
	// Cluster API brings the rest to a running member by itself.
	if !setExists || !exists || InCharge(g.Root) == pair.CAPI && InCharge(machine) == pair.CAPI {
		return fields
	}
	wanted, has := set.Spec.Template.Spec, ofMAPI.Spec
	for field, alike := range map[string]bool{
		"Node labels":      lo.Every(lo.Entries(has.Labels), lo.Entries(wanted.Labels)),
		"Node annotations": lo.Every(lo.Entries(has.Annotations), lo.Entries(wanted.Annotations)),
		"taints":           lo.Every(taintsOf(has), taintsOf(wanted)),
		// What does not convert can only be compared as it is written.
		"providerSpec": len(fields) > 0 || len(g.Template().Findings.Blockers()) == 0 || equality.Semantic.DeepEqual(has.ProviderSpec, wanted.ProviderSpec),
	} {
		if !alike {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}

func taintsOf(spec mapiv1.MachineSpec) []string {
	return lo.Map(spec.Taints, func(taint corev1.Taint, _ int) string { return taint.ToString() })
}

func (g *Group) unlikeAtLaunch(machine *pair.Pair) []string {
	template, launched := g.Template(), pair.Converted{Object: machine.CAPI, Infra: machine.Infra}
	if InCharge(machine) == pair.MAPI && (machine.Infra == nil || !mapi.ConditionIs(machine.MAPI, mapi.SynchronizedCondition, corev1.ConditionTrue)) {
		launched, _ = machine.ConvertPartly(pair.CAPI)
	}
	if template.Object == nil || template.Infra == nil || launched.Object == nil || launched.Infra == nil {
		return nil
	}
	fields := g.Root.Facts.Unlike(template.Infra, launched.Infra)
	wanted, has := template.Object.(*clusterv1.MachineSet).Spec.Template.Spec, launched.Object.(*clusterv1.Machine).Spec
	if wanted.FailureDomain != "" && wanted.FailureDomain != has.FailureDomain {
		fields = append(fields, "zone")
	}
	if wanted.Bootstrap.DataSecretName != nil && !ptr.Equal(wanted.Bootstrap.DataSecretName, has.Bootstrap.DataSecretName) {
		fields = append(fields, "user data")
	}
	return fields
}
