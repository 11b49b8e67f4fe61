// Package safety holds the three rules that keep the two APIs from acting at once, and edits from being lost, however
// processes race. A file each:
//
//  1. marker.go: a mirror carries its merge base, written in the same request as the fields that it describes.
//     Only a mirror is written to. receipt.go has the one exception: an edit that is forwarded to the authority.
//  2. read_order.go: to write to one side, read it, then read the other live, decide, and write with the first
//     read's resourceVersion as a precondition.
//  3. pause.go: a source is paused with a value that is unique to the attempt, and its controller acknowledges that.
package safety

import (
	"context"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// Reads is a set of things beyond the pair that a decision can rest on.
type Reads uint8

// ReadOrder knows, during one pass over a pair, which side may be written. At its zero value none may.
type ReadOrder struct {
	writable mapiv1.MachineAuthority
	reads    Reads
}

// Allows reports whether all that a write to the side rests on has been read live since that side was read.
func (o ReadOrder) Allows(side mapiv1.MachineAuthority, reads Reads) bool {
	return side == o.writable && reads&^o.reads == 0
}

// SawLive is the order after a side, and then those reads, came from the API server. Only the other side may be
// written, and only on a decision that is made from now on.
func SawLive(side mapiv1.MachineAuthority, reads Reads) ReadOrder {
	return ReadOrder{mapi.Other(side), reads}
}

// Patch turns before into after, which gets the reply. It fails with a conflict if the object has changed since before was read.
func Patch(ctx context.Context, c client.Writer, before, after client.Object) error {
	return c.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
