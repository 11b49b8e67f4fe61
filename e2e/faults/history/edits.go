package history

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// lostValue finds the value that an Event says was lost. The kept one is in the message too, and excuses nothing.
var lostValue = map[string]*regexp.Regexp{
	"EditUndone":   regexp.MustCompile(` was (\S+) and is now `),
	"EditConflict": regexp.MustCompile(` dropped (\S+) from `),
}

// editsStandOrAreReported also holds the Events to their limits: reporting an edit does not license undoing it.
func editsStandOrAreReported(h *History) (broken []string) {
	timelines := h.timelines()
	for _, e := range h.Edits {
		t := timelines[e.Key]
		_, from := t.around(e.Revision)
		if stands(e, t.last()) || h.overwritten(e, t) || deletedWithItsObject(e, from) {
			continue
		}
		undone, conflict := h.reported(e, "EditUndone"), h.reported(e, "EditConflict")
		switch {
		case undone && madeToIdleMirror(e, from), conflict && h.madeToSourceInConflict(e, from):
		case undone:
			broken = append(broken, fmt.Sprintf("%s: %s had to be kept, and was undone", e.Key, e))
		case conflict:
			broken = append(broken, fmt.Sprintf("%s: %s lost a conflict that it should have won, or that there never was", e.Key, e))
		default:
			broken = append(broken, fmt.Sprintf("%s: %s is lost, and no Event says so", e.Key, e))
		}
	}
	return broken
}

// stands looks at the authority. That the mirror agrees is part of being settled.
// While a blocker stops all copying, an edit is also not lost as long as it is where it was made.
func stands(e Edit, p Pair) bool {
	return p.Leader() != "" && p.Value(p.Leader(), e.Field) == e.Value || p.blocked() && p.Value(e.Side, e.Field) == e.Value
}

// overwritten reports whether a user replaced this very value, on either side.
func (h *History) overwritten(e Edit, t timeline) bool {
	return slices.ContainsFunc(h.Edits, func(later Edit) bool {
		if later.Key != e.Key || later.Field != e.Field || later.Revision <= e.Revision {
			return false
		}
		before, _ := t.around(later.Revision)
		return before.Value(later.Side, e.Field) == e.Value
	})
}

func deletedWithItsObject(e Edit, from timeline) bool {
	return slices.ContainsFunc(from, func(p Pair) bool { return p.On(e.Side) == nil })
}

func (h *History) reported(e Edit, reason string) bool {
	return slices.ContainsFunc(h.Events, func(event Event) bool {
		if event.Key != e.Key || event.Revision < e.Revision || event.Type != "Warning" || event.Reason != reason {
			return false
		}
		lost := lostValue[reason].FindStringSubmatch(event.Message)
		return lost != nil && strings.Contains(event.Message, string(e.Field)) &&
			(strings.Trim(lost[1], `"`) == e.Value || lost[1] == "unset" && e.Value == "")
	})
}

// madeToIdleMirror reports whether, before the edited side came to lead, there was a moment without a request.
func madeToIdleMirror(e Edit, from timeline) bool {
	for _, p := range from {
		if p.Leader() == e.Side || p.Value(e.Side, e.Field) != e.Value {
			return false
		}
		if !p.hasRequest() {
			return true
		}
	}
	return false
}

// madeToSourceInConflict reports whether a source held the value, and someone edited that field on the other side.
// A source that has been sealed is one still, until its target is activated.
func (h *History) madeToSourceInConflict(e Edit, from timeline) bool {
	isSource := func(p Pair) bool {
		target := p.On(e.Side.Other())
		return !p.On(e.Side).Marked || p.Leader() == e.Side.Other() && target != nil && target.Marked
	}
	return slices.ContainsFunc(from, func(p Pair) bool { return p.Value(e.Side, e.Field) == e.Value && isSource(p) }) &&
		slices.ContainsFunc(h.Edits, func(rival Edit) bool { return rival.Key == e.Key && rival.Field == e.Field && rival.Side != e.Side })
}

// blocked reports whether Machine API leads, and holds something that cannot be converted.
func (p Pair) blocked() bool { return p.Leader() == MAPI && p.Value(MAPI, Unconvertible) != "" }

func blockersStopCommits(h *History) (broken []string) {
	for key, t := range h.timelines() {
		for i, p := range t[1:] {
			if t[i].blocked() && p.MAPI != nil && p.MAPI.Authority == CAPI {
				broken = append(broken, fmt.Sprintf("%s was handed over at revision %d without its %s", key, p.Revision, Unconvertible))
			}
		}
	}
	return broken
}

func blockersAreNamed(h *History) (broken []string) {
	names := func(c Condition) bool {
		return c.Status == "False" && strings.Contains(c.Message, string(Unconvertible))
	}
	for key, p := range h.Pairs() {
		switch {
		case !p.blocked():
		case !names(p.MAPI.Synchronized):
			broken = append(broken, fmt.Sprintf("%s cannot be converted, and Synchronized does not name the field", key))
		case p.hasRequest() && (p.MAPI.Handover.Reason != "Refused" || !names(p.MAPI.Handover)):
			broken = append(broken, fmt.Sprintf("the request of %s is not refused with the field's name", key))
		}
	}
	return broken
}
