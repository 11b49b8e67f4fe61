package mapi

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Conditional returns the merge patch from an object to its edited copy. It fails with a conflict if the object has
// changed since it was read.
func Conditional(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// EqualStatus reports whether two versions of an object of any kind have the same status.
func EqualStatus(a, b client.Object) bool {
	return equality.Semantic.DeepEqual(statusOf(a), statusOf(b))
}

func statusOf(obj client.Object) any {
	return reflect.ValueOf(obj).Elem().FieldByName("Status").Addr().Interface()
}

// Rejected reports whether the API server has refused a write for its content or its author, so that repeating it is no use.
func Rejected(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}

// ReasonWriteRejected is that of the Event which quotes such a refusal.
const ReasonWriteRejected = "WriteRejected"
