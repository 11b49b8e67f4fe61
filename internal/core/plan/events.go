package plan

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// Reasons of the Events that report lost edits.
const (
	ReasonEditUndone   = "EditUndone"
	ReasonEditConflict = "EditConflict"
)

const maxValueLength = 2000

// Event is recorded on the pair's Machine API object, or on the other if there is none.
type Event struct {
	Type, Reason, Message string
	// Lasting marks an Event about a state rather than an occurrence. It is recorded even by a step without writes,
	// and not again while it exists.
	Lasting bool
}

// Warning returns an Event of that type.
func Warning(reason, message string) Event {
	return Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message}
}

// EventOf reports an edit that a write to that side loses.
func EventOf(p *pair.Pair, into pair.Side, loss merge.Loss) Event {
	other := mapi.Other(into)
	if loss.Conflict {
		return Warning(ReasonEditConflict, fmt.Sprintf("Both sides changed %s: kept %s from %s, the target, and dropped %s from %s",
			loss.Path, describe(loss.Kept), into, describe(loss.Lost), other))
	}
	return Warning(ReasonEditUndone, fmt.Sprintf("Undid an edit to the %s mirror: %s was %s and is now %s. Make the edit on the %s %s",
		into, loss.Path, describe(loss.Lost), describe(loss.Kept), other, p.Kind))
}

// DescribeEdits lists the edits to a mirror that the step would undo, or returns "".
func (s Step) DescribeEdits() string {
	var edits []string
	for _, w := range s.Writes {
		for _, loss := range w.Losses {
			edits = append(edits, fmt.Sprintf("%s is %s instead of %s", loss.Path, describe(loss.Lost), describe(loss.Kept)))
		}
	}
	if len(edits) == 0 {
		return ""
	}
	return describe(strings.Join(edits, ", "))
}

func describe(value string) string {
	if len(value) > maxValueLength {
		return strings.ToValidUTF8(value[:maxValueLength], "") + "..."
	}
	return cmp.Or(value, "unset")
}
