package convert

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
)

// nodeDeletionTimeout is what Cluster API's webhook gives a Machine, in seconds.
const nodeDeletionTimeout int32 = 10

type capiForm struct {
	metadata
	// Spec lacks the infrastructureRef.
	Spec clusterv1.MachineSpec `json:"spec"`
	// Infra has no metadata.
	Infra Object `json:"infra"`
	// Own is what Infra's metadata has besides, or in place of, what conversion gives it.
	Own ownInfra `json:"own,omitzero"`
	Set capiSet  `json:"set,omitzero"`
}

type ownInfra struct {
	Name string `json:"name,omitempty"`
	// InsteadOf is the name that conversion would have given. When that changes, with a template's content or in a
	// copy of the object, Name is no longer the right one.
	InsteadOf   string            `json:"insteadOf,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type capiSet struct {
	metadata
	// Spec lacks the template.
	Spec clusterv1.MachineSetSpec `json:"spec"`
}

// TemplateName returns the name of the template that is generated for a set: the set's name and a digest of the
// template's content, which cannot change.
func (c *Converter) TemplateName(set string, template Object) string {
	digest := fnv.New32a()
	content, _ := json.Marshal(c.platform.launchSpec(template)) // API types always encode.
	digest.Write(content)
	const room = validation.DNS1123SubdomainMaxLength - len("-01234567")
	if len(set) > room {
		digest.Write([]byte(set))
		set = strings.TrimRight(set[:room], ".-")
	}
	return fmt.Sprintf("%s-%08x", set, digest.Sum32())
}

// TemplateLabelValue returns the value of TemplateLabel for a set: its name, or a digest of one that is too long.
func TemplateLabelValue(set string) string { return format.MustFormatValue(set) }

// infraDefaults returns the name and metadata that conversion gives the infrastructure object.
func (s *scope) infraDefaults(form *capiForm) (string, metadata) {
	if !s.isSet {
		return s.name, copyMetadata(form.Labels, form.Annotations)
	}
	labels := map[string]string{TemplateLabel: TemplateLabelValue(s.name), clusterv1.ClusterNameLabel: s.cluster.Name}
	return s.TemplateName(s.name, form.Infra), copyMetadata(labels, nil)
}

// readCAPI returns a form with the defaults filled in. Its Infra is nil if infra is not of the right kind.
func (s *scope) readCAPI(m metadata, spec *clusterv1.MachineSpec, infra Object) *capiForm {
	form := &capiForm{metadata: m, Spec: *spec.DeepCopy()}
	form.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{}
	form.Labels[clusterv1.ClusterNameLabel] = spec.ClusterName
	if !s.platform.readInfra(s, infra, form) {
		kind := s.platform.newInfra(s.isSet).GetObjectKind().GroupVersionKind().Kind
		s.block(CodeInvalidProviderSpec, s.path("spec.infrastructureRef"), "it does not lead to an "+kind, "refer to an "+kind+" that exists")
		return form
	}

	name, given := s.infraDefaults(form)
	if infra.GetName() != name {
		form.Own.Name, form.Own.InsteadOf = infra.GetName(), name
		if s.isSet {
			given = metadata{}
		}
	}
	own := readMetadata(infra)
	maps.DeleteFunc(own.Labels, func(key, _ string) bool { return IsTrackingLabel(key) })
	form.Own.Labels, form.Own.Annotations = s.besides(own.Labels, given.Labels), s.besides(own.Annotations, given.Annotations)
	return form
}

// besides removes from an infrastructure object's keys those that it is given, and returns the rest. A machine's
// copies of hooks and delete marks go too: only those on its Machine count, so the copies are not kept up to date.
func (s *scope) besides(own, given map[string]string) map[string]string {
	maps.DeleteFunc(own, func(key, _ string) bool {
		_, isGiven := given[key]
		return isGiven || !s.isSet && isCAPIKey(key)
	})
	return unlessEmpty(own)
}

// writeInfra completes the infrastructure object, and returns the Machine spec that refers to it.
func (s *scope) writeInfra(form *capiForm, data string) clusterv1.MachineSpec {
	name, given := s.infraDefaults(form)
	own := form.Own
	if own.InsteadOf == name && own.Name != "" {
		name = own.Name
		if s.isSet {
			given = metadata{}
		}
	} else if own.InsteadOf != "" {
		own = ownInfra{}
	}
	m := copyMetadata(own.Labels, own.Annotations)
	maps.Copy(m.Labels, given.Labels)
	maps.Copy(m.Annotations, given.Annotations)

	meta := m.objectMeta(s.cluster.CAPINamespace, name, data)
	form.Infra.SetNamespace(meta.Namespace)
	form.Infra.SetName(meta.Name)
	form.Infra.SetLabels(meta.Labels)
	form.Infra.SetAnnotations(meta.Annotations)

	spec, kind := form.Spec, form.Infra.GetObjectKind().GroupVersionKind()
	spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: kind.Group, Kind: kind.Kind, Name: name}
	return spec
}

func (s *scope) readCAPIMachine(from Machine) *capiForm {
	form := s.readCAPI(readMetadata(from.Machine), &from.Machine.Spec, from.Infra)
	if form.Spec.Deletion.NodeDeletionTimeoutSeconds == nil {
		form.Spec.Deletion.NodeDeletionTimeoutSeconds = ptr.To(nodeDeletionTimeout)
	}
	if s.memberOf != "" {
		form.Spec.MinReadySeconds = nil // It is the set's, and converts with the set.
	}
	return form
}

func (s *scope) writeCAPIMachine(c converted[capiForm]) Machine {
	return Machine{Infra: c.form.Infra, Machine: &clusterv1.Machine{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine"},
		ObjectMeta: c.form.objectMeta(s.cluster.CAPINamespace, s.name, ""),
		Spec:       s.writeInfra(c.form, c.data),
	}}
}

func (s *scope) readCAPISet(from MachineSet) *capiForm {
	spec := from.MachineSet.Spec
	form := s.readCAPI(copyMetadata(spec.Template.Labels, spec.Template.Annotations), &spec.Template.Spec, from.Template)
	spec.Template = clusterv1.MachineTemplateSpec{}
	form.Set = capiSet{readMetadata(from.MachineSet), *spec.DeepCopy()}

	// What Cluster API's webhook and controller add.
	selector := &form.Set.Spec.Selector
	if isEmpty(selector) {
		form.Labels[clusterv1.MachineSetNameLabel] = format.MustFormatValue(s.name)
		metav1.AddLabelToSelector(selector, clusterv1.MachineSetNameLabel, format.MustFormatValue(s.name))
	}
	metav1.AddLabelToSelector(selector, clusterv1.ClusterNameLabel, spec.ClusterName)
	form.Set.Labels[clusterv1.ClusterNameLabel] = spec.ClusterName
	return form
}

func (s *scope) writeCAPISet(c converted[capiForm]) MachineSet {
	spec := c.form.Set.Spec
	spec.Template = clusterv1.MachineTemplateSpec{
		ObjectMeta: clusterv1.ObjectMeta{Labels: unlessEmpty(c.form.Labels), Annotations: unlessEmpty(c.form.Annotations)},
		Spec:       s.writeInfra(c.form, ""),
	}
	return MachineSet{Template: c.form.Infra, MachineSet: &clusterv1.MachineSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineSet"},
		ObjectMeta: c.form.Set.objectMeta(s.cluster.CAPINamespace, s.name, c.data),
		Spec:       spec,
	}}
}
