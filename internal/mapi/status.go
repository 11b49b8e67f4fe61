package mapi

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PatchStatus stores how after's status differs from before's, provided that the object is unchanged since before was
// read, and leaves the server's reply in after. It sends nothing if the two are equal. It serves any kind.
//
// A patch, unlike an update, leaves a stored synchronizedGeneration of 0 in place. The CRD rejects a write without it.
func PatchStatus(ctx context.Context, c client.StatusClient, before, after client.Object) error {
	if Equal(before, after) {
		return nil
	}
	return c.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
