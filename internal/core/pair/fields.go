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
	templateRefPath = merge.NewPath("spec", "template", "spec", "infrastructureRef", "name")
	setNamePath     = merge.NewPath("metadata.labels", clusterv1.MachineSetNameLabel)
	dataPath        = merge.NewPath("metadata.annotations", convert.DataAnnotation)

	// mapiOnly are never merged: the request is not content, and Machine API's selector is immutable.
	mapiOnly = []merge.Path{
		merge.NewPath("spec", "authoritativeAPI"),
		merge.NewPath("spec", "template", "spec", "authoritativeAPI"),
		merge.NewPath("spec", "selector"),
	}
	// identity says which instance a Machine is. An edit to it that stood could launch or leak one.
	identity = append([]merge.Path{
		merge.NewPath("spec", "providerID"), merge.NewPath("spec", "infrastructureRef"), dataPath,
	}, infraIdentity...)
)

func within(path merge.Path, parents []merge.Path) bool {
	return slices.ContainsFunc(parents, path.Within)
}

// specOf returns a pointer to the Spec field that all our kinds have.
func specOf(obj client.Object) any {
	if obj == nil {
		return nil
	}
	return reflect.ValueOf(obj).Elem().FieldByName("Spec").Addr().Interface()
}

func copySpec(to, from client.Object) {
	reflect.ValueOf(specOf(to)).Elem().Set(reflect.ValueOf(specOf(from)).Elem())
}

func contentOf(obj, template client.Object) content {
	return content{obj.GetLabels(), obj.GetAnnotations(), specOf(obj), specOf(template)}
}

// fieldsOf returns the fields of an object that take part in merges.
func fieldsOf(obj, template client.Object) (merge.Fields, error) {
	fields, err := merge.Flatten(contentOf(obj, template))
	if err != nil {
		return nil, fmt.Errorf("reading the fields of %s: %w", obj.GetName(), err)
	}
	maps.DeleteFunc(fields, func(path merge.Path, _ string) bool {
		if path.Within(annotationsPath) && convert.IsLocalAnnotation(path.Keys()[1]) {
			return true
		}
		switch obj.(type) {
		case *mapiv1.Machine, *mapiv1.MachineSet:
			return within(path, mapiOnly)
		case *clusterv1.MachineSet:
			return path == templateRefPath // The template's content stands in for its name.
		case *clusterv1.Machine:
			return false
		}
		// An infrastructure Machine's metadata is Cluster API's and CAPA's to fill.
		return path != dataPath && (path.Within(labelsPath) || path.Within(annotationsPath))
	})
	addLateDefaults(fields)
	return fields, nil
}

// withChanges returns copies of the object and its template, if it has one, with the changes made.
func withChanges(obj, template client.Object, changes merge.Fields) (changed, changedTemplate client.Object, err error) {
	changed = Copy(obj)
	if len(changes) == 0 {
		return changed, template, nil
	}
	result := content{Spec: zeroed(specOf(changed))}
	if template != nil {
		changedTemplate = Copy(template)
		result.Template = zeroed(specOf(changedTemplate))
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
