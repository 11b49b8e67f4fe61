package mapi

import (
	"bytes"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/conversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// semantic is equality.Semantic, which would otherwise reflect on each byte of a providerSpec and of managed fields.
var semantic = func() conversion.Equalities {
	equalities := equality.Semantic.Copy()
	utilruntime.Must(equalities.AddFunc(bytes.Equal))
	return equalities
}()

// EqualStatus is Equal for the status alone, of any kind.
func EqualStatus(a, b client.Object) bool { return Equal(statusOf(a), statusOf(b)) }

func statusOf(obj client.Object) any {
	return reflect.ValueOf(obj).Elem().FieldByName("Status").Addr().Interface()
}

// Equal reports whether two versions of an object, or of a part of one, say the same, so that a write would change nothing.
// The plain comparison is several times quicker, and settles the usual case of an untouched copy.
func Equal[T any](a, b T) bool { return reflect.DeepEqual(a, b) || semantic.DeepEqual(a, b) }
