package pair

import (
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
)

// Step is what to do next to a pair. One without writes is a place to stop.
type Step struct {
	Name string
	// Side is the side written to. The Driver reads the other one live, and has the step decided again, before it
	// writes. It is empty for ordinary status, which needs only its precondition.
	Side Side
	// Confirm is what else must be read live first.
	Confirm Reads
	// Trial are writes that the API server must accept as dry runs first. That comes before any live read, and the step
	// is decided again afterwards.
	Trial  []Write
	Writes []Write
	// Events are recorded once the writes have succeeded.
	Events []Event
	// WaitingFor says why a step without writes is not the end.
	WaitingFor string
}

// Reads is a set of things beyond the pair that a decision can rest on.
type Reads uint8

// The things that can be read live.
const (
	// SelectedMembers are the Machines that either set's selector matches.
	SelectedMembers Reads = 1 << iota
	// OwnedMembers are the Machines that name the set as their owner, whatever their labels.
	OwnedMembers
	// OwningSet is a Machine's set, on both sides.
	OwningSet
	// Surroundings are the Cluster and the two namespaces.
	Surroundings
)

// Verb is a kind of write.
type Verb string

// The verbs. Those that change an object carry the resourceVersion of Before as a precondition.
const (
	Create Verb = "create"
	// Ensure creates an object that is named by its content, unless it exists.
	Ensure Verb = "ensure"
	Patch  Verb = "patch"
	// PatchOrReplace removes and creates the object if the patch is rejected as immutable.
	PatchOrReplace Verb = "patch or replace"
	PatchStatus    Verb = "patch status"
	// Delete leaves the object to its own controller. Its precondition is the UID.
	Delete Verb = "delete"
	// Knock changes nothing, and fails only if the object's webhooks do not answer. It is for trials.
	Knock Verb = "knock"
	// Remove deletes a mirror and strips its finalizers.
	Remove Verb = "remove"
)

// Write is one request.
type Write struct {
	Verb          Verb
	Before, After client.Object
	// Losses are reported before the write is made, so that a crash cannot hide them.
	Losses []merge.Loss
	// carries marks a write whose rejection is a finding about the pair rather than an error.
	carries bool
}

// Edit returns the write that makes a change to obj, or none if nothing changes.
func Edit(verb Verb, obj client.Object, change func(client.Object)) []Write {
	after := Copy(obj)
	change(after)
	return Diff(verb, obj, after)
}

// Diff returns the write that turns before into after, or none if they are equal.
func Diff(verb Verb, before, after client.Object) []Write {
	// The plain comparison is several times quicker, and settles the usual case of an untouched copy.
	if reflect.DeepEqual(before, after) || mapi.Equal(before, after) {
		return nil
	}
	return []Write{{Verb: verb, Before: before, After: after}}
}

// validate makes the omission of a safeguard an error, where it would otherwise be the unsafe choice.
func (s Step) validate() error {
	if s.Side == "" && (s.Confirm != 0 || slices.ContainsFunc(s.Writes, func(w Write) bool { return w.Verb != PatchStatus })) {
		return fmt.Errorf("step %s names no side, so it may only write ordinary status", s.Name)
	}
	return nil
}
