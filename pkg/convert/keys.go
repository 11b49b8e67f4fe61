package convert

import (
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	// DataAnnotation holds what only the other API can express. It is on a MachineSet of either API, on a Machine API
	// Machine, and on an infrastructure machine: Cluster API would copy it from its own Machine to the Node.
	DataAnnotation = ownPrefix + "conversion"
	// AcceptLossAnnotation, on a Cluster API Machine, MachineSet or its Machine template, lists fields by name,
	// separated by commas. They convert to Machine API although it will not honour them.
	AcceptLossAnnotation = keys.AcceptLossAnnotation
	// DerivedAnnotation, on an autoscaled Cluster API set, says which of the labels and taints that are listed for the
	// autoscaler come from the Machine template.
	DerivedAnnotation = ownPrefix + "derived"

	// TemplateLabel marks a generated infrastructure template. Its value is TemplateLabelValue of the set's name.
	TemplateLabel = setLabel
)

const (
	ownPrefix  = "machine-handover.io/"
	mapiPrefix = "machine.openshift.io/"

	setLabel          = mapiPrefix + "cluster-api-machineset"
	roleLabel         = mapiPrefix + "cluster-api-machine-role"
	typeLabel         = mapiPrefix + "cluster-api-machine-type"
	instanceTypeLabel = mapiPrefix + "instance-type"
	regionLabel       = mapiPrefix + "region"
	zoneLabel         = mapiPrefix + "zone"
	nodeRolePrefix    = clusterv1.NodeRoleLabelPrefix + "/"

	instanceStateAnnotation = mapiPrefix + "instance-state"

	masterRole = "master"
)

// instanceLabels describe a Machine's instance. Machine API writes them, so they are rebuilt and not copied.
var instanceLabels = []string{instanceTypeLabel, regionLabel, zoneLabel}

var localAnnotations = []string{
	keys.MarkerAnnotation,
	keys.GeneratedAnnotation,
	keys.ReceiptAnnotation,
	keys.RequestAnnotation,
	keys.RetireAnnotation,
	keys.RecordAnnotation,
	keys.NotAdoptedAnnotation,
	keys.EarlierScaleAnnotation,
	keys.GuardedAnnotation,
	keys.SupersededAnnotation,
	keys.RollAnnotation,
	keys.SurgeAnnotation,
	keys.HintedGroupsAnnotation,
	clusterv1.PausedAnnotation,
	clusterv1.TemplateClonedFromNameAnnotation,
	clusterv1.TemplateClonedFromGroupKindAnnotation,
	corev1.LastAppliedConfigAnnotation,
	"sigs.k8s.io/cluster-api-provider-aws-last-applied-security-groups",
	"sigs.k8s.io/cluster-api-provider-aws-last-applied-tags",
	"sigs.k8s.io/cluster-api-provider-last-applied-tags-on-volumes",
}

// deliveryDomains belong to the tools that apply manifests. A copy of their keys would make them claim the mirror.
var deliveryDomains = []string{
	"argocd.argoproj.io", "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io", "meta.helm.sh",
	"config.kubernetes.io", "config.k8s.io", "applyset.kubernetes.io", "apps.open-cluster-management.io",
}

// IsLocalAnnotation reports whether an annotation belongs to the one object that has it, and is never converted.
func IsLocalAnnotation(key string) bool {
	return slices.Contains(localAnnotations, key) || slices.Contains(deliveryDomains, domainOf(key))
}

// IsTrackingLabel reports whether a tool that applies manifests finds its objects by this label.
func IsTrackingLabel(key string) bool {
	return key == "app.kubernetes.io/instance" || slices.Contains(deliveryDomains, domainOf(key))
}

// isCAPIKey reports whether a label or annotation speaks to Cluster API, and not to the Node or to a person.
func isCAPIKey(key string) bool {
	domain := "." + domainOf(key)
	return strings.HasSuffix(domain, ".cluster.x-k8s.io") && !strings.HasSuffix(domain, "."+clusterv1.ManagedNodeLabelDomain)
}

func domainOf(key string) string {
	domain, _, _ := strings.Cut(key, "/")
	return domain
}

// IsControlPlane reports whether a Machine is part of the control plane, by its role or by its owner.
func IsControlPlane(machine *mapiv1.Machine) bool {
	return isControlPlaneRole(machine.Labels[roleLabel]) || isControlPlaneRole(machine.Labels[typeLabel]) ||
		slices.ContainsFunc(machine.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "ControlPlaneMachineSet" })
}

func isControlPlaneRole(role string) bool { return role == masterRole || role == "control-plane" }
