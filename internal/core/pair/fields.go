package pair

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// content is what is merged of one object. A set's template counts as part of the set.
type content struct {
	Labels      map[string]string `json:"metadata.labels,omitempty"`
	Annotations map[string]string `json:"metadata.annotations,omitempty"`
	Spec        any               `json:"spec"`
	Template    any               `json:"infrastructureTemplate.spec,omitempty"`
}

var (
	labelsPath      = merge.NewPath("metadata.labels")
	annotationsPath = merge.NewPath("metadata.annotations")
	heldPath        = merge.NewPath("metadata.labels", keys.HeldLabel)
	// TemplateRefPath is where a Cluster API set names its template.
	TemplateRefPath = merge.NewPath("spec", "template", "spec", "infrastructureRef", "name")
	// DataPath is where conversion keeps what only the other API can express.
	DataPath = merge.NewPath("metadata.annotations", convert.DataAnnotation)

	// mapiOnly are never merged: the request is not content, and Machine API's selector is immutable.
	mapiOnly = []merge.Path{
		merge.NewPath("spec", "authoritativeAPI"),
		merge.NewPath("spec", "template", "spec", "authoritativeAPI"),
		merge.NewPath("spec", "selector"),
	}
)

// SpecOf returns a pointer to the Spec field that all our kinds have.
func SpecOf(obj client.Object) any {
	if obj == nil {
		return nil
	}
	return reflect.ValueOf(obj).Elem().FieldByName("Spec").Addr().Interface()
}

func contentOf(obj, template client.Object) content {
	return content{obj.GetLabels(), obj.GetAnnotations(), SpecOf(obj), SpecOf(template)}
}

// Fields returns the fields of an object, and of a set's template, that take part in merges.
func (p *Pair) Fields(obj, template client.Object) (merge.Fields, error) {
	fields, err := merge.Flatten(contentOf(obj, template))
	if err != nil {
		return nil, fmt.Errorf("reading the fields of %s: %w", obj.GetName(), err)
	}
	delete(fields, heldPath)
	maps.DeleteFunc(fields, func(path merge.Path, _ string) bool {
		if path.Within(annotationsPath) && convert.IsLocalAnnotation(path.Keys()[1]) {
			return true
		}
		if p.Kind == MachineSet && path.Within(labelsPath) && convert.IsTrackingLabel(path.Keys()[1]) {
			return true // A tool may apply either copy.
		}
		switch obj.(type) {
		case *mapiv1.Machine, *mapiv1.MachineSet:
			return slices.ContainsFunc(mapiOnly, path.Within)
		case *clusterv1.MachineSet:
			return path == TemplateRefPath // The template's content stands in for its name.
		case *clusterv1.Machine:
			return false
		}
		// An infrastructure Machine's metadata is Cluster API's and CAPA's to fill.
		return path != DataPath && (path.Within(labelsPath) || path.Within(annotationsPath))
	})
	for _, d := range p.Facts.Provider().LateDefaults {
		if path := p.InfraPath(d.Path); fields[p.InfraPath(d.Sibling)] != "" && fields[path] == "" {
			fields[path] = d.Value
		}
	}
	return fields, nil
}

// WithChanges returns copies of the object and its template, if it has one, with the changes made.
func WithChanges(obj, template client.Object, changes merge.Fields) (changed, changedTemplate client.Object, err error) {
	changed = Copy(obj)
	if len(changes) == 0 {
		return changed, template, nil
	}
	result := content{Spec: zeroed(SpecOf(changed))}
	if template != nil {
		changedTemplate = Copy(template)
		result.Template = zeroed(SpecOf(changedTemplate))
	}
	if err := merge.Apply(contentOf(obj, template), changes, &result); err != nil {
		return nil, nil, fmt.Errorf("merging into %s: %w", obj.GetName(), err)
	}
	changed.SetLabels(result.Labels)
	changed.SetAnnotations(result.Annotations)
	return changed, changedTemplate, nil
}

func zeroed(pointer any) any {
	reflect.ValueOf(pointer).Elem().SetZero()
	return pointer
}

// Template returns the infrastructure object if it is merged as part of its set, and else nil.
func (p *Pair) Template(side Side, infra client.Object) client.Object {
	if side == CAPI && p.Kind == MachineSet {
		return infra
	}
	return nil
}

// InfraPath places a field of an infrastructure machine's spec among the pair's Fields.
func (p *Pair) InfraPath(field merge.Path) merge.Path {
	if p.Kind == MachineSet {
		return merge.NewPath("infrastructureTemplate.spec", "template", "spec", string(field))
	}
	return merge.NewPath("spec", string(field))
}
