package assess

import (
	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Difference is a way in which Nodes or instances will not be what Machine API would have made them. It calls for no
// action, and so has no part in a verdict. docs/differences.md lists them all.
type Difference struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// AppliesTo names the sets, and the Machines without a set.
	AppliesTo []string `json:"appliesTo"`
}

// future is what a set's Machines, or one Machine, will be under Cluster API.
type future struct {
	isSet               bool
	labels, annotations map[string]string
	// clusterTags says that the Infrastructure has resourceTags.
	clusterTags bool
	// onDemandMember says that one of the set's Machines is no spot Machine.
	onDemandMember bool
}

func (f future) isSpot() bool { return lo.HasKey(f.labels, keys.SpotLabel) }

var differences = []struct {
	code, message string
	applies       func(future) bool
}{
	{"NodeMetadata", "A Node also gets its Machine's own labels and annotations, and Cluster API's annotations. It keeps them after a return.",
		func(future) bool { return true }},
	{"SpotLabel", "A spot Node also gets the label " + clusterv1.InterruptibleLabel + ".",
		future.isSpot},
	{"OnDemandInSpotSet", "The Node of an on-demand member also gets the label " + keys.SpotLabel + ", and with it the termination handler.",
		func(f future) bool { return f.isSpot() && f.onDemandMember }},
	{"TemplateReachesMembers", "A change to the template's labels, annotations, taints or hooks also reaches the running Machines and their Nodes.",
		func(f future) bool { return f.isSet }},
	{"InstanceTags", "A new instance also gets the tags by which CAPA knows its cluster, role and Machine.",
		func(f future) bool { return f.isSet }},
	{"ClusterTagsOnVolumes", "The cluster's resourceTags also go on each PersistentVolume that is attached to an instance.",
		func(f future) bool { return f.clusterTags }},
}

// differencesOf returns those that apply to a subject which has yet to go to Cluster API.
func differencesOf(subjects []Subject, results []Result) (found []Difference) {
	names := make([][]string, len(differences))
	for i, s := range subjects {
		if s.Target != pair.CAPI || !results[i].willMove() || s.Root.MAPI == nil {
			continue
		}
		f := futureOf(s.Root)
		f.onDemandMember = f.isSpot() && lo.SomeBy(s.Members, func(m *pair.Pair) bool { return m.MAPI != nil && !futureOf(m).isSpot() })
		for j, d := range differences {
			if d.applies(f) {
				names[j] = append(names[j], s.Name())
			}
		}
	}
	for j, d := range differences {
		if len(names[j]) > 0 {
			found = append(found, Difference{d.code, d.message, names[j]})
		}
	}
	return found
}

func futureOf(p *pair.Pair) future {
	converted, _ := p.ConvertPartly(pair.CAPI) // It fails only in the other direction.
	f := future{labels: converted.Object.GetLabels(), annotations: converted.Object.GetAnnotations(), clusterTags: len(lo.FromPtr(lo.FromPtr(p.Facts.PlatformStatus).AWS).ResourceTags) > 0}
	if set, isSet := converted.Object.(*clusterv1.MachineSet); isSet {
		f.isSet, f.annotations = true, set.Spec.Template.Annotations
		f.labels = lo.Assign(set.Spec.Template.Labels, map[string]string{clusterv1.MachineSetNameLabel: set.Name})
	}
	return f
}

func printDifferences(out *console.Printer, differences []Difference) {
	if len(differences) == 0 {
		return
	}
	out.Printf("%s", console.Bold.Of("What will differ under Cluster API"))
	for _, d := range differences {
		out.Printf("  %s for %s", d.Code, Abridge(d.AppliesTo))
		out.Printf("    %s", d.Message)
	}
	out.Blank()
}
