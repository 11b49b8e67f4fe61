// Package plan turns an observed pair into writes: those that carry one side into the other, and those that make a
// side a mirror or an authority. It sends nothing, and never modifies an observed object.
package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// Step is what to do next to a pair. One without writes, such as the zero value, is a place to stop.
type Step struct {
	Name string
	// Side is the side written to. The Driver reads the other one live, and has the step decided again, before it
	// writes. It is empty for ordinary status, which needs only its precondition.
	Side pair.Side
	// Confirm is what else must be read live first.
	Confirm safety.Reads
	// Trial are writes that the API server must accept as dry runs first. That comes before any live read, and the step
	// is decided again afterwards.
	Trial  []Write
	Writes []Write
	// Events are recorded once the writes have succeeded.
	Events []Event
	// WaitingFor says why a step without writes is not the end.
	WaitingFor string
}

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
	// Carries marks a write whose rejection is a finding about the pair rather than an error.
	Carries bool
	// Foresees, in a trial, names the later step that this write stands for.
	Foresees string
	// MayGoUnanswered, in a trial, is set if only a rejection counts.
	MayGoUnanswered bool
}

// Edit returns the write that makes a change to obj, or none if nothing changes.
func Edit(verb Verb, obj client.Object, change func(client.Object)) []Write {
	after := pair.Copy(obj)
	change(after)
	return Diff(verb, obj, after)
}

// Diff returns the write that turns before into after, or none if they are equal.
func Diff(verb Verb, before, after client.Object) []Write {
	if verb == PatchStatus && mapi.EqualStatus(before, after) || verb != PatchStatus && equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return []Write{{Verb: verb, Before: before, After: after}}
}

// Validate makes the omission of a safeguard an error, where it would otherwise be the unsafe choice.
func (s Step) Validate() error {
	if s.Side == "" && (s.Confirm != 0 || slices.ContainsFunc(s.Writes, func(w Write) bool { return w.Verb != PatchStatus })) {
		return fmt.Errorf("step %s names no side, so it may only write ordinary status", s.Name)
	}
	return nil
}

// AwaitsTrial reports whether the Driver's next move for the step is its Trial, which writes nothing.
func (s Step) AwaitsTrial(p *pair.Pair) bool { return len(s.Trial) > 0 && !p.Tried }
