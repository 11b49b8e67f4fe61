package mapi

import (
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Conditional returns the merge patch from an object to its edited copy. It fails with a conflict if the object has
// changed since it was read.
func Conditional(before client.Object) client.Patch {
	return conditional{client.MergeFrom(before), before}
}

type conditional struct {
	client.Patch
	before client.Object
}

// Data leaves out of the comparison the parts that are the same. Encoding and decoding those would be most of its cost.
func (c conditional) Data(after client.Object) ([]byte, error) {
	from, to := shallowCopy(c.before), shallowCopy(after)
	for _, part := range []string{"Spec", "Status", "Labels", "Annotations", "OwnerReferences", "ManagedFields"} {
		if a, b := from.FieldByName(part), to.FieldByName(part); a.IsValid() && reflect.DeepEqual(a.Addr().Interface(), b.Addr().Interface()) {
			a.SetZero()
			b.SetZero()
		}
	}
	return client.MergeFromWithOptions(from.Addr().Interface().(client.Object), client.MergeFromWithOptimisticLock{}).Data(to.Addr().Interface().(client.Object))
}

func shallowCopy(obj client.Object) reflect.Value {
	copied := reflect.New(reflect.TypeOf(obj).Elem()).Elem()
	copied.Set(reflect.ValueOf(obj).Elem())
	return copied
}

// Rejected reports whether the API server has refused a write for its content or its author, so that repeating it is no use.
func Rejected(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}

// ReasonWriteRejected is that of the Event which quotes such a refusal.
const ReasonWriteRejected = "WriteRejected"
