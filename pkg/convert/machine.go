package convert

import (
	"fmt"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// plainCAPI converts what both APIs can express, and reports the rest.
func (s *scope) plainCAPI(from *mapiForm) *capiForm {
	providerID := ptr.Deref(from.Spec.ProviderID, "")
	if s.isSet && providerID != "" {
		s.block(CodeInvalidValue, s.path("spec.providerID"), "all the set's Machines would claim one instance", "remove it")
		providerID = ""
	}
	s.launched = providerID != ""

	into := &capiForm{
		metadata: metadata{s.labelsToCAPI(from), s.annotationsToCAPI(from)},
		Spec:     clusterv1.MachineSpec{ClusterName: s.cluster.Name, ProviderID: providerID, Taints: s.taintsToCAPI(from.Spec.Taints)},
		Infra:    s.platform.newInfra(s.isSet),
	}
	s.hooksToCAPI(from.Spec.LifecycleHooks, into.Annotations)
	s.reportIgnoredMetadata(s.path("spec.metadata."), from.Spec.ObjectMeta)
	if s.isSet {
		s.setToCAPI(from, into)
	} else {
		into.Spec.Deletion.NodeDeletionTimeoutSeconds = ptr.To(nodeDeletionTimeout)
	}
	s.platform.toCAPI(s, from, into)
	if s.isSet {
		autoscalingToCAPI(into)
		s.reportOperators(from)
	}
	return into
}

func (s *scope) reportIgnoredMetadata(prefix string, m mapiv1.ObjectMeta) {
	forSet(s.ignoredByMAPI, prefix,
		field{"name", m.Name != ""},
		field{"generateName", m.GenerateName != ""},
		field{"namespace", m.Namespace != ""},
		field{"ownerReferences", len(m.OwnerReferences) > 0})
}

// plainMAPI is the reverse of plainCAPI.
func (s *scope) plainMAPI(from *capiForm) *mapiForm {
	s.launched = from.Spec.ProviderID != ""
	s.accepted = slices.Concat(keys.AcceptedLosses(from.Annotations), keys.AcceptedLosses(from.Set.Annotations))
	s.checkClusterName(s.path("spec.clusterName"), from.Spec.ClusterName)

	into := &mapiForm{Spec: mapiv1.MachineSpec{
		ProviderID:     lo.EmptyableToPtr(from.Spec.ProviderID),
		Taints:         s.taintsToMAPI(from.Spec.Taints),
		LifecycleHooks: s.hooksToMAPI(from.Annotations),
	}}
	into.Labels, into.Node.Labels = s.labelsToMAPI(from.Labels)
	into.Annotations, into.Node.Annotations = s.annotationsToMAPI(from.Annotations)
	s.reportCAPIOnly(&from.Spec)
	if s.isSet {
		s.setToMAPI(from, into)
	}
	s.platform.toMAPI(s, from, into)
	return into
}

func (s *scope) reportCAPIOnly(spec *clusterv1.MachineSpec) {
	forSet(s.lose, s.path("spec."),
		field{"version", spec.Version != ""},
		field{"readinessGates", len(spec.ReadinessGates) > 0},
		field{"deletion.nodeDrainTimeoutSeconds", ptr.Deref(spec.Deletion.NodeDrainTimeoutSeconds, 0) != 0},
		field{"deletion.nodeVolumeDetachTimeoutSeconds", ptr.Deref(spec.Deletion.NodeVolumeDetachTimeoutSeconds, 0) != 0},
		field{"deletion.nodeDeletionTimeoutSeconds", ptr.Deref(spec.Deletion.NodeDeletionTimeoutSeconds, nodeDeletionTimeout) != nodeDeletionTimeout})
	forSet(s.loseAtLaunch, s.path("spec."),
		field{"bootstrap.configRef", spec.Bootstrap.ConfigRef.IsDefined()})
	if !s.isSet && ptr.Deref(spec.MinReadySeconds, 0) != 0 {
		s.noEffect("spec.minReadySeconds", "Machine API has it only on a set")
	}
}

func (s *scope) checkClusterName(path, name string) {
	if name != s.cluster.Name {
		s.block(CodeClusterMismatch, path, fmt.Sprintf("it belongs to Cluster %q, and Machine API manages only %q", name, s.cluster.Name), "leave it to Cluster API")
	}
}
