package convert

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// twin is an annotation that has a name in each API.
type twin struct{ mapi, capi string }

func renameToCAPI(annotations map[string]string, twins ...twin) {
	for _, t := range twins {
		rename(annotations, t.mapi, t.capi)
	}
}

func renameToMAPI(annotations map[string]string, twins ...twin) {
	for _, t := range twins {
		rename(annotations, t.capi, t.mapi)
	}
}

func rename(m map[string]string, from, to string) {
	if value, found := m[from]; found {
		delete(m, from)
		m[to] = value
	}
}

func setIfAbsent(m map[string]string, key, value string) {
	if _, found := m[key]; !found {
		m[key] = value
	}
}

// withoutCAPIKeys copies labels or annotations but for Cluster API's own. Those do nothing on a Machine API object,
// and one that was put there must not begin to act after a handover.
func (s *scope) withoutCAPIKeys(path string, from map[string]string) map[string]string {
	kept := make(map[string]string, len(from))
	for _, key := range sortedKeys(from) {
		switch {
		case !isCAPIKey(key):
			kept[key] = from[key]
		case key != clusterv1.ClusterNameLabel && key != clusterv1.MachineSetNameLabel && key != clusterv1.MachineControlPlaneLabel:
			s.warn(CodeNoEffect, entry(path, key), "Machine API ignores it, so it stays on this side", "")
		}
	}
	return kept
}

// merge joins a Machine's labels or annotations with those for its Node. Cluster API has one map for both.
func (s *scope) merge(name string, machine, node map[string]string) map[string]string {
	merged := s.withoutCAPIKeys(s.path("metadata."+name), machine)
	nodePath := s.path("spec.metadata." + name)
	for _, key := range sortedKeys(node) {
		if value, found := merged[key]; found && value != node[key] {
			s.block(CodeMetadataConflict, entry(nodePath, key),
				fmt.Sprintf("it is %q for the Node and %q for the Machine, and Cluster API has one value for both", node[key], value),
				"give both the same value, or remove one")
		} else if isCAPIKey(key) {
			s.block(CodeMetadataConflict, entry(nodePath, key), "Cluster API would take it as meant for itself", "remove it")
		} else {
			merged[key] = node[key]
		}
	}
	return merged
}

// As OpenShift runs it, Cluster API gives a Node all of its Machine's labels and annotations. These two return what
// Machine API must give it then: all but those that describe the Machine.
func labelsForNode(all map[string]string) map[string]string {
	return lo.OmitBy(all, func(key, _ string) bool {
		return strings.HasPrefix(key, mapiPrefix+"cluster-api-") || slices.Contains(instanceLabels, key) || strings.HasPrefix(key, ownPrefix)
	})
}

func annotationsForNode(all map[string]string) map[string]string {
	return lo.OmitBy(all, func(key, _ string) bool {
		return strings.HasPrefix(key, mapiPrefix) || strings.HasPrefix(key, ownPrefix)
	})
}

// describesNode matches a Node's roles, and the labels that it gets from its kubelet, its cloud and its drivers.
var describesNode = regexp.MustCompile(`^(((beta|failure-domain\.beta|node|node-role)\.)?kubernetes\.io|node\.openshift\.io|topology\.[^/]+)/`)

// labelsToCAPI leaves out such a label if only the Machine has it. Cluster API would give it to the Node, where a new
// role can change the machine-config pool, and a wrong zone strands pods and volumes.
func (s *scope) labelsToCAPI(from *mapiForm) map[string]string {
	labels := s.merge("labels", s.untracked(from.Labels), from.Node.Labels)
	for _, key := range sortedKeys(labels) {
		if describesNode.MatchString(key) && !lo.HasKey(from.Node.Labels, key) && !s.controlPlane {
			s.warn(CodeNoEffect, entry(s.path("metadata.labels"), key), "Machine API does not give it to the Node, so it stays on this side",
				"remove it, or put it in "+s.path("spec.metadata.labels"))
			delete(labels, key)
		}
	}
	labels[clusterv1.ClusterNameLabel] = s.cluster.Name
	if s.memberOf != "" {
		labels[clusterv1.MachineSetNameLabel] = s.memberOf
	}
	if s.controlPlane {
		labels[clusterv1.MachineControlPlaneLabel] = ""
		setIfAbsent(labels, nodeRolePrefix+masterRole, "")
	}
	if !s.isSet {
		for _, key := range instanceLabels {
			delete(labels, key)
		}
	}
	return labels
}

// untracked keeps a tool from claiming the counterpart of a Machine that it applies. A member's come from its template.
func (s *scope) untracked(labels map[string]string) map[string]string {
	return lo.OmitBy(labels, func(key, _ string) bool { return !s.isSet && s.memberOf == "" && IsTrackingLabel(key) })
}

func (s *scope) labelsToMAPI(from map[string]string) (machine, node map[string]string) {
	machine = s.withoutCAPIKeys(s.path("metadata.labels"), s.untracked(from))
	node = labelsForNode(machine)
	setIfAbsent(machine, mapiv1.MachineClusterIDLabel, s.cluster.Name)
	if set := from[clusterv1.MachineSetNameLabel]; set != "" {
		setIfAbsent(machine, setLabel, set)
	}
	if s.controlPlane && !isControlPlaneRole(from[roleLabel]) {
		machine[roleLabel] = masterRole
	}
	if role := cmp.Or(machine[roleLabel], machine[typeLabel], nodeRole(machine)); role != "" {
		setIfAbsent(machine, roleLabel, role)
		setIfAbsent(machine, typeLabel, role)
	}
	return machine, node
}

// nodeRole picks one of a Machine's Node roles: the first that says more than "worker".
func nodeRole(labels map[string]string) (picked string) {
	for _, key := range sortedKeys(labels) {
		if role, isRole := strings.CutPrefix(key, nodeRolePrefix); isRole && !isControlPlaneRole(role) && (picked == "" || picked == "worker") {
			picked = role
		}
	}
	return picked
}

func (s *scope) annotationsToCAPI(from *mapiForm) map[string]string {
	annotations := s.merge("annotations", from.Annotations, from.Node.Annotations)
	if !s.isSet {
		maps.DeleteFunc(annotations, func(key, _ string) bool { return IsLocalAnnotation(key) })
	}
	delete(annotations, DataAnnotation)
	FollowSkipDrain(annotations)

	// Machine API needs a value to see a delete mark; for Cluster API the key is enough.
	if mark := cmp.Or(annotations[keys.MAPIDeleteMark], annotations[keys.LegacyDeleteMark]); mark != "" {
		annotations[clusterv1.DeleteMachineAnnotation] = mark
	}
	delete(annotations, keys.MAPIDeleteMark)
	delete(annotations, keys.LegacyDeleteMark)
	return annotations
}

func (s *scope) annotationsToMAPI(from map[string]string) (machine, node map[string]string) {
	machine = copyMetadata(nil, from).Annotations
	maps.DeleteFunc(machine, func(key, _ string) bool { return isHook(key) || key == DataAnnotation })
	skipDrainToMAPI(machine)
	if mark, marked := machine[clusterv1.DeleteMachineAnnotation]; marked {
		delete(machine, clusterv1.DeleteMachineAnnotation)
		machine[keys.MAPIDeleteMark] = cmp.Or(mark, "true")
	}
	machine = s.withoutCAPIKeys(s.path("metadata.annotations"), machine)
	return machine, annotationsForNode(machine)
}
