package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const clock = "15:04:05.000"

// String tells the history a line at a time. It leaves out the changes that made no difference to an Object.
func (h *History) String() string {
	type line struct {
		revision int64
		time     time.Time
		text     string
	}
	var lines []line
	previous := map[string]string{}
	for _, o := range h.Changes {
		name, text := fmt.Sprintf("%-10s %s", o.Side, o.Key), o.describe()
		if slices.ContainsFunc(h.Edits, func(e Edit) bool { return e.Revision == o.Revision }) {
			text += " <- a user's edit"
		} else if (o.Deleting || o.Gone) && slices.Contains(h.Deletions, o.UID) {
			text += " <- deleted by a user"
		}
		if last, seen := previous[name]; !seen || last != text {
			lines = append(lines, line{o.Revision, o.Time, name + ":" + text})
		}
		previous[name] = o.describe()
	}
	for _, e := range h.Events {
		lines = append(lines, line{e.Revision, e.Time, fmt.Sprintf("%-10s %s: %s: %s", "Event", e.Key, e.Reason, e.Message)})
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Compare(a.revision, b.revision) })

	var out strings.Builder
	for _, l := range lines {
		fmt.Fprintf(&out, "%s %6d %s\n", l.time.Format(clock), l.revision, l.text)
	}
	for _, i := range h.Instances {
		fmt.Fprintf(&out, "instance %s of %s, terminated=%t\n", i.ID, i.Machine, i.Terminated)
	}
	return out.String()
}

func (o Object) describe() string {
	if o.Gone {
		return " gone"
	}
	var out strings.Builder
	add := func(shown bool, format string, args ...any) {
		if shown {
			fmt.Fprintf(&out, " "+format, args...)
		}
	}
	add(o.Side == Lease, "holder=%q", o.Holder)
	add(o.Side == MAPI, "spec=%s status=%s", o.Requested, o.Authority)
	add(o.Authority == Migrating, "from=%s", o.Source)
	add(o.Deleting, "deleting")
	add(o.Marked, "marked")
	add(o.PauseAsked, "pause")
	add(o.Key.Kind == Machine && o.Set != "", "owned")
	add(o.Phase != "", "%s", o.Phase)
	add(o.Paused.Status != "", "Paused=%s", o.Paused.Status)
	add(o.Synchronized.Status != "", "Synchronized=%s", o.Synchronized.Status)
	add(o.Synchronized.Status == "False", "(%s)", o.Synchronized.Message)
	add(o.Handover.Reason != "", "Handover=%s", o.Handover.Reason)
	add(o.Handover.Status == "False", "(%s)", o.Handover.Message)
	for _, field := range slices.Sorted(maps.Keys(o.Fields)) {
		add(o.Fields[field] != "", "%s=%s", field[strings.LastIndexAny(string(field), "./")+1:], o.Fields[field])
	}
	return out.String()
}
