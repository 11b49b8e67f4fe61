package pair

import (
	"maps"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
)

// memo spares a pair, which is decided on many times in one pass, from repeating costly work on an object and its
// infrastructure object. It goes by their content, which most writes of a handover leave as it is.
type memo[T any] struct {
	// used is what this pass has asked for, and earlier what the one before did.
	used, earlier []remembered[T]
}

type remembered[T any] struct {
	obj, infra client.Object
	result     T
}

// find prefers the latest.
func (m *memo[T]) find(obj, infra client.Object) (result T, found bool) {
	for i, known := range slices.Backward(slices.Concat(m.earlier, m.used)) {
		if sameContent(known.obj, obj) && sameContent(known.infra, infra) {
			if i < len(m.earlier) {
				m.add(obj, infra, known.result)
			}
			return known.result, true
		}
	}
	return result, false
}

// add keeps the objects, which must never be modified.
func (m *memo[T]) add(obj, infra client.Object, result T) {
	m.used = append(m.used, remembered[T]{obj, infra, result})
}

// sameContent leaves aside the status, the marker, the finalizers and what the API server keeps for itself.
func sameContent(a, b client.Object) bool {
	if a == b || a == nil || reflect.TypeOf(a) != reflect.TypeOf(b) {
		return a == b
	}
	return a.GetName() == b.GetName() && maps.Equal(a.GetLabels(), b.GetLabels()) &&
		includes(a.GetAnnotations(), b.GetAnnotations()) && includes(b.GetAnnotations(), a.GetAnnotations()) &&
		reflect.DeepEqual(a.GetOwnerReferences(), b.GetOwnerReferences()) && reflect.DeepEqual(SpecOf(a), SpecOf(b))
}

func includes(all, some map[string]string) bool {
	for key, value := range some {
		if other, found := all[key]; key != keys.MarkerAnnotation && (!found || other != value) {
			return false
		}
	}
	return true
}
