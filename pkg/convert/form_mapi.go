package convert

import (
	"encoding/json"
	"maps"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// A form holds all that is converted of a Machine, or of a set and its Machine template, so that one conversion serves
// both kinds. Paths in DataAnnotation lead through a form's JSON: to change its keys is to change that format.

// metadata's maps are never nil, so that DataAnnotation records each key on its own.
type metadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

func copyMetadata(labels, annotations map[string]string) metadata {
	return metadata{lo.Assign(labels), lo.Assign(annotations)}
}

// readMetadata copies an object's labels and those of its annotations that are converted.
func readMetadata(obj metav1.Object) metadata {
	m := copyMetadata(obj.GetLabels(), obj.GetAnnotations())
	maps.DeleteFunc(m.Annotations, func(key, _ string) bool { return key == DataAnnotation || IsLocalAnnotation(key) })
	delete(m.Labels, keys.HeldLabel)
	return m
}

// objectMeta is the reverse of readMetadata. data is the value of DataAnnotation, if any.
func (m metadata) objectMeta(namespace, name, data string) metav1.ObjectMeta {
	// Not even a Node annotation or a damaged DataAnnotation may pause or mark the result.
	m = readMetadata(&metav1.ObjectMeta{Labels: m.Labels, Annotations: m.Annotations})
	if data != "" {
		m.Annotations[DataAnnotation] = data
	}
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: unlessEmpty(m.Labels), Annotations: unlessEmpty(m.Annotations)}
}

func unlessEmpty(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

type mapiForm struct {
	metadata
	// Node is the labels and annotations of spec.metadata.
	Node     metadata        `json:"node"`
	Provider json.RawMessage `json:"providerSpec,omitempty"`
	// Spec is the rest of the Machine's spec.
	Spec mapiv1.MachineSpec `json:"spec"`
	Set  mapiSet            `json:"set,omitzero"`
}

type mapiSet struct {
	metadata
	// Spec lacks the parts of the template that the form holds.
	Spec mapiv1.MachineSetSpec `json:"spec"`
}

func newMAPIForm(m metadata, spec mapiv1.MachineSpec) *mapiForm {
	form := &mapiForm{metadata: m, Node: copyMetadata(spec.Labels, spec.Annotations)}
	if value := spec.ProviderSpec.Value; value != nil {
		form.Provider = value.Raw
		if value.Raw == nil && value.Object != nil {
			form.Provider, _ = json.Marshal(value.Object) // What does not encode is reported as absent.
		}
	}
	spec.Labels, spec.Annotations, spec.ProviderSpec.Value, spec.AuthoritativeAPI = nil, nil, nil, ""
	form.Spec = *spec.DeepCopy()
	return form
}

func (f *mapiForm) machineSpec() mapiv1.MachineSpec {
	spec := f.Spec
	spec.Labels, spec.Annotations, spec.AuthoritativeAPI = unlessEmpty(f.Node.Labels), unlessEmpty(f.Node.Annotations), ""
	if f.Provider != nil {
		spec.ProviderSpec.Value = &runtime.RawExtension{Raw: f.Provider}
	}
	return spec
}

func readMAPIMachine(machine *mapiv1.Machine) *mapiForm {
	return newMAPIForm(readMetadata(machine), machine.Spec)
}

func (s *scope) writeMAPIMachine(c converted[mapiForm]) *mapiv1.Machine {
	return &mapiv1.Machine{
		TypeMeta:   metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: "Machine"},
		ObjectMeta: c.form.objectMeta(s.cluster.MAPINamespace, s.name, c.data),
		Spec:       c.form.machineSpec(),
	}
}

func readMAPISet(set *mapiv1.MachineSet) *mapiForm {
	spec := set.Spec
	form := newMAPIForm(copyMetadata(spec.Template.Labels, spec.Template.Annotations), spec.Template.Spec)
	spec.Template.Labels, spec.Template.Annotations, spec.Template.Spec, spec.AuthoritativeAPI = nil, nil, mapiv1.MachineSpec{}, ""
	form.Set = mapiSet{readMetadata(set), *spec.DeepCopy()}
	return form
}

func (s *scope) writeMAPISet(c converted[mapiForm]) *mapiv1.MachineSet {
	spec := c.form.Set.Spec
	spec.Template.Labels, spec.Template.Annotations = unlessEmpty(c.form.Labels), unlessEmpty(c.form.Annotations)
	spec.Template.Spec, spec.AuthoritativeAPI = c.form.machineSpec(), ""
	return &mapiv1.MachineSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: "MachineSet"},
		ObjectMeta: c.form.Set.objectMeta(s.cluster.MAPINamespace, s.name, c.data),
		Spec:       spec,
	}
}
