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
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// Reads is a set of things beyond the pair that a decision can rest on.
type Reads uint8

// ReadOrder knows, during one pass over a pair, which sides may be written. At its zero value none may.
type ReadOrder struct {
	// writable has each side whose other side has been read live since it was itself read.
	writable []mapiv1.MachineAuthority
	reads    Reads
}

// Allows reports whether all that a write to the side rests on has been read live since that side was read.
func (o ReadOrder) Allows(side mapiv1.MachineAuthority, reads Reads) bool {
	return slices.Contains(o.writable, side) && reads&^o.reads == 0
}

// SawLive is the order after a side, and then those reads, came from the API server. Only the other side may be
// written, and only on a decision that is made from now on.
func SawLive(side mapiv1.MachineAuthority, reads Reads) ReadOrder {
	return ReadOrder{[]mapiv1.MachineAuthority{mapi.Other(side)}, reads}
}

// WroteMachineAPI is the order after a write to the Machine API object, whose reply is a live read of that whole side.
//
// No write of our own ends the right to write the same side again. Its precondition proved that the reply holds nobody
// else's change, so the side is still as it was read before the other.
func (o ReadOrder) WroteMachineAPI() ReadOrder {
	if !slices.Contains(o.writable, mapi.ClusterAPI) {
		o.writable = append(slices.Clip(o.writable), mapi.ClusterAPI)
	}
	return o
}

// Patch turns before into after, which gets the reply. It fails with a conflict if the object has changed since before was read.
func Patch(ctx context.Context, c client.Writer, before, after client.Object) error {
	return c.Patch(ctx, after, mapi.Conditional(before))
}
