package takeover

import (
	"encoding/json"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RecordAnnotation is on each of stock's objects that a takeover has changed. It is written in the same request.
const RecordAnnotation = "machine-handover.io/before-takeover"

const recordVersion = 1

// record is the value of RecordAnnotation: what the one changed field held at first.
type record[T any] struct {
	Version int      `json:"version"`
	Path    []string `json:"path"`
	Value   T        `json:"value"`
	// Ours are the ClusterVersion's overrides that the takeover set. Others' may have come since, and must stay.
	Ours []configv1.ComponentOverride `json:"ours,omitempty"`
}

// field is one that a takeover changes.
type field[O client.Object, T any] struct {
	path []string
	of   func(O) *T
}

var (
	replicas   = fieldAt(func(d *appsv1.Deployment) **int32 { return &d.Spec.Replicas }, "spec", "replicas")
	containers = fieldAt(func(d *appsv1.Deployment) *[]corev1.Container { return &d.Spec.Template.Spec.Containers }, "spec", "template", "spec", "containers")
	policyName = fieldAt(func(b *admissionv1.ValidatingAdmissionPolicyBinding) *string { return &b.Spec.PolicyName }, "spec", "policyName")
	data       = fieldAt(func(c *corev1.ConfigMap) *map[string]string { return &c.Data }, "data")
	overrides  = fieldAt(func(v *configv1.ClusterVersion) *[]configv1.ComponentOverride { return &v.Spec.Overrides }, "spec", "overrides")
)

func fieldAt[O client.Object, T any](of func(O) *T, path ...string) field[O, T] {
	return field[O, T]{path, of}
}

func hasRecord(obj client.Object) bool { return labels.Set(obj.GetAnnotations()).Has(RecordAnnotation) }

// recorded returns nil if the object has no record of this field.
func (f field[O, T]) recorded(obj O) (*record[T], error) {
	if !hasRecord(obj) {
		return nil, nil
	}
	var header record[json.RawMessage]
	var r record[T]
	value := []byte(obj.GetAnnotations()[RecordAnnotation])
	err := json.Unmarshal(value, &header)
	switch {
	case header.Version > recordVersion:
		return nil, fmt.Errorf("%s was taken over by a newer release: use that release's plugin", nameOf(obj))
	case err == nil && !slices.Equal(header.Path, f.path):
		return nil, nil
	case err == nil:
		err = json.Unmarshal(value, &r)
	}
	if err != nil {
		return nil, fmt.Errorf("the annotation %s of %s cannot be read (%w): remove it, and OpenShift's operators restore the object once they run", RecordAnnotation, nameOf(obj), err)
	}
	return &r, nil
}

func (r record[T]) store(obj client.Object) {
	value, _ := json.Marshal(r) // API types always encode.
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{RecordAnnotation: string(value)}))
}

// set plans to give the field a value. A record that is there stays: it is from before stock put anything back.
func (f field[O, T]) set(obj O, what string, value T) Step {
	step := edit(obj, what, func(obj O) {
		if !hasRecord(obj) && !equality.Semantic.DeepEqual(*f.of(obj), value) {
			record[T]{Version: recordVersion, Path: f.path, Value: *f.of(obj)}.store(obj)
		}
		*f.of(obj) = value
	})
	step.stock = obj
	return step
}

// restore plans to undo set.
func (f field[O, T]) restore(obj O) (Step, error) {
	before, err := f.recorded(obj)
	if before == nil {
		return Step{}, err
	}
	return edit(obj, "restore", func(obj O) {
		*f.of(obj) = before.Value
		delete(obj.GetAnnotations(), RecordAnnotation)
	}), nil
}
