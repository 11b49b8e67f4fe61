package convert

import (
	"maps"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

var deletePolicies = same("Random", "Newest", "Oldest")

func (s *scope) setToCAPI(from *mapiForm, into *capiForm) {
	spec := &from.Set.Spec
	into.Set = capiSet{
		metadata{s.setLabels(from.Set.Labels), s.withoutCAPIKeys("metadata.annotations", from.Set.Annotations)},
		clusterv1.MachineSetSpec{ClusterName: s.cluster.Name, Replicas: spec.Replicas, Selector: *spec.Selector.DeepCopy()},
	}
	into.Set.Labels[clusterv1.ClusterNameLabel] = s.cluster.Name

	into.Set.Spec.Deletion.Order = clusterv1.MachineSetDeletionOrder(deletePolicies.toCAPI(s, "spec.deletePolicy", spec.DeletePolicy))
	into.Spec.MinReadySeconds = lo.EmptyableToPtr(max(spec.MinReadySeconds, 0))
	s.reportIgnoredMetadata("spec.template.metadata.", spec.Template.ObjectMeta)

	s.checkSelector(&spec.Selector, from.Labels, into.Labels)
	s.checkExpressions(spec.Selector.MatchExpressions)
	metav1.AddLabelToSelector(&into.Set.Spec.Selector, clusterv1.ClusterNameLabel, s.cluster.Name)
}

func (s *scope) setToMAPI(from *capiForm, into *mapiForm) {
	spec := &from.Set.Spec
	annotations := copyMetadata(nil, from.Set.Annotations).Annotations
	autoscalingToMAPI(annotations)

	into.Set = mapiSet{
		metadata{s.setLabels(from.Set.Labels), s.withoutCAPIKeys("metadata.annotations", annotations)},
		mapiv1.MachineSetSpec{
			Replicas:        spec.Replicas,
			MinReadySeconds: ptr.Deref(from.Spec.MinReadySeconds, 0),
			DeletePolicy:    deletePolicies.toMAPI(s, "spec.deletion.order", string(spec.Deletion.Order)),
			Selector:        selectorToMAPI(&spec.Selector, into.Labels),
		},
	}
	if spec.MachineNaming.Template != "" {
		s.lose("spec.machineNaming")
	}
	s.checkSelector(&into.Set.Spec.Selector, into.Labels)
}

// setLabels returns those of a set's own labels that its counterpart gets.
func (s *scope) setLabels(from map[string]string) map[string]string {
	labels := s.withoutCAPIKeys("metadata.labels", from)
	maps.DeleteFunc(labels, func(key, _ string) bool { return IsTrackingLabel(key) })
	return labels
}

// selectorToMAPI replaces the labels by which Cluster API finds a set's Machines with Machine API's.
func selectorToMAPI(from *metav1.LabelSelector, templateLabels map[string]string) metav1.LabelSelector {
	selector := from.DeepCopy()
	_, bySetName := selector.MatchLabels[clusterv1.MachineSetNameLabel]
	delete(selector.MatchLabels, clusterv1.MachineSetNameLabel)
	delete(selector.MatchLabels, clusterv1.ClusterNameLabel)
	if bySetName {
		metav1.AddLabelToSelector(selector, setLabel, templateLabels[setLabel])
	}
	if isEmpty(selector) {
		metav1.AddLabelToSelector(selector, mapiv1.MachineClusterIDLabel, templateLabels[mapiv1.MachineClusterIDLabel])
	}
	selector.MatchLabels = unlessEmpty(selector.MatchLabels)
	return *selector
}

func isEmpty(selector *metav1.LabelSelector) bool {
	return len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

// checkExpressions refuses what Cluster API stores but cannot act on: its set controller lists by a map of labels.
func (s *scope) checkExpressions(expressions []metav1.LabelSelectorRequirement) {
	for i, e := range expressions {
		if e.Operator != metav1.LabelSelectorOpIn || len(e.Values) != 1 {
			s.block(CodeSelectorMismatch, item("spec.selector.matchExpressions", i), "Cluster API's set controller can only select one value for each label",
				"replace the set with one that selects by matchLabels")
		}
	}
}

// checkSelector makes sure that a Machine API selector finds the set's Machines, whichever API made them. A set that
// cannot find its Machines replaces them.
func (s *scope) checkSelector(from *metav1.LabelSelector, templateLabels ...map[string]string) {
	const path, wayOut = "spec.selector", "replace the set with one that selects by " + setLabel + ", and has that label in its template"
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		s.block(CodeSelectorMismatch, path, "it is invalid: "+err.Error(), wayOut)
		return
	}
	requirements, _ := selector.Requirements()
	if len(requirements) == 0 {
		s.block(CodeSelectorMismatch, path, "it is empty", wayOut)
	}
	for _, requirement := range requirements {
		if key := requirement.Key(); isCAPIKey(key) || slices.Contains(instanceLabels, key) {
			s.block(CodeSelectorMismatch, path, "it uses "+key+", which Machines have in only one of the APIs", wayOut)
		} else if slices.ContainsFunc(templateLabels, func(l map[string]string) bool { return !requirement.Matches(labels.Set(l)) }) {
			s.block(CodeSelectorMismatch, path, "the template's labels do not satisfy "+requirement.String()+" in both APIs", wayOut)
		}
	}
}
