package convert

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	mapiOptionPrefix = mapiPrefix + "autoscaling-options-"
	capiOptionPrefix = "cluster.x-k8s.io/autoscaling-options-"

	// For an empty Cluster API set, the autoscaler learns of a Node's labels and taints only from these two.
	listedLabels = keys.CapacityPrefix + "labels"
	listedTaints = keys.CapacityPrefix + "taints"

	derivedVersion = "v1"
)

var autoscalerLimits = []twin{{keys.MAPIMinSize, keys.CAPIMinSize}, {keys.MAPIMaxSize, keys.CAPIMaxSize}}

// capacities tell the autoscaler what a Node of an empty set would offer.
var capacities = []struct{ mapi, capi, unit string }{
	{mapiPrefix + "vCPU", keys.CapacityPrefix + "cpu", ""},
	{mapiPrefix + "memoryMb", keys.CapacityPrefix + "memory", "Mi"},
	{mapiPrefix + "GPU", keys.CapacityPrefix + "gpu-count", ""},
	{mapiPrefix + "maxPods", keys.CapacityPrefix + "maxPods", ""},
}

// upstreamCapacities returns the upstream autoscaler's annotations for those that Machine API wrote.
func upstreamCapacities(annotations map[string]string) map[string]string {
	upstream := map[string]string{}
	for _, c := range capacities {
		if _, err := strconv.ParseUint(annotations[c.mapi], 10, 64); err == nil {
			upstream[c.capi] = annotations[c.mapi] + c.unit
		}
	}
	return upstream
}

func autoscalingToCAPI(form *capiForm) {
	annotations := form.Set.Annotations
	delete(annotations, DerivedAnnotation)
	renameToCAPI(annotations, autoscalerLimits...)
	renamePrefix(annotations, mapiOptionPrefix, capiOptionPrefix)
	for key, value := range upstreamCapacities(annotations) {
		setIfAbsent(annotations, key, value)
	}
	listDerived(annotations, form.Labels, form.Spec.Taints)
}

func autoscalingToMAPI(annotations map[string]string) {
	unlistDerived(annotations)
	renameToMAPI(annotations, autoscalerLimits...)
	renamePrefix(annotations, capiOptionPrefix, mapiOptionPrefix)
	implied := upstreamCapacities(annotations)
	maps.DeleteFunc(annotations, func(key, value string) bool { return value != "" && implied[key] == value })
}

func renamePrefix(annotations map[string]string, from, to string) {
	for _, key := range sortedKeys(annotations) {
		if name, found := strings.CutPrefix(key, from); found {
			rename(annotations, key, to+name)
		}
	}
}

// RefreshAutoscalerKeys brings the labels and taints that an autoscaled set lists for the autoscaler in step with its
// Machine template, and adds Cluster API's name of each per-group option. Entries that someone else has listed stay.
func RefreshAutoscalerKeys(set *clusterv1.MachineSet) {
	unlistDerived(set.Annotations)
	if !keys.Autoscaled(set.Annotations) {
		return
	}
	listDerived(set.Annotations, set.Spec.Template.Labels, set.Spec.Template.Spec.Taints)
	for _, key := range sortedKeys(set.Annotations) {
		if name, found := strings.CutPrefix(key, mapiOptionPrefix); found {
			setIfAbsent(set.Annotations, capiOptionPrefix+name, set.Annotations[key])
		}
	}
}

// listDerived appends the template's labels and taints to the autoscaler's lists, unless those name the key already.
// DerivedAnnotation becomes "v1;<the labels appended>;<the taints appended>".
func listDerived(annotations, labels map[string]string, taints []clusterv1.MachineTaint) {
	if !keys.Autoscaled(annotations) {
		return
	}
	var labelEntries, taintEntries []string
	for _, key := range sortedKeys(labelsForNode(labels)) {
		if !isCAPIKey(key) {
			labelEntries = append(labelEntries, key+"="+labels[key])
		}
	}
	for _, taint := range taints {
		taintEntries = append(taintEntries, (&corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}).ToString())
	}
	appendTo := func(list string, entries []string) string {
		listed := entriesOf(annotations[list])
		listedKeys := lo.Map(listed, func(entry string, _ int) string { return keyOfEntry(entry) })
		entries = slices.DeleteFunc(entries, func(entry string) bool { return slices.Contains(listedKeys, keyOfEntry(entry)) })
		if len(entries) > 0 {
			annotations[list] = strings.Join(append(listed, entries...), ",")
		}
		return strings.Join(entries, ",")
	}
	if ofLabels, ofTaints := appendTo(listedLabels, labelEntries), appendTo(listedTaints, taintEntries); ofLabels+ofTaints != "" {
		annotations[DerivedAnnotation] = strings.Join([]string{derivedVersion, ofLabels, ofTaints}, ";")
	}
}

// unlistDerived undoes listDerived. An entry whose value has been edited since is its editor's, and stays.
func unlistDerived(annotations map[string]string) {
	parts := strings.Split(annotations[DerivedAnnotation], ";")
	delete(annotations, DerivedAnnotation)
	if len(parts) != 3 || parts[0] != derivedVersion {
		return
	}
	for list, derived := range map[string]string{listedLabels: parts[1], listedTaints: parts[2]} {
		if derived == "" {
			continue
		}
		annotations[list] = strings.Join(lo.Without(entriesOf(annotations[list]), entriesOf(derived)...), ",")
		if annotations[list] == "" {
			delete(annotations, list)
		}
	}
}

func entriesOf(list string) []string { return lo.Compact(strings.Split(list, ",")) }

// keyOfEntry returns a label's key, or a taint's key and effect.
func keyOfEntry(entry string) string {
	entry, effect, _ := strings.Cut(strings.TrimSpace(entry), ":")
	key, _, _ := strings.Cut(entry, "=")
	return key + ":" + effect
}
