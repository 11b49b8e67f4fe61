package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

const noAuditLog = "This is no substitute for the audit log: names and reasons are the requesters' own word, the oldest entries are dropped, " +
	"and whoever can edit the ConfigMap " + history.ConfigMap + " can change it."

// History is the handovers and rolls on record, oldest first.
type History struct {
	Results []history.Entry `json:"results"`
	Notes   []string        `json:"notes"`
}

// ReadHistory returns those of the named sets and Machines, which may be long gone, or else all.
func ReadHistory(ctx context.Context, f *fleet.Fleet, names []string) (*History, error) {
	record, _, err := history.Fetch(ctx, f.Client, f.MAPINamespace)
	if err != nil {
		return nil, err
	}
	entries := slices.Concat(record.Entries, record.Rolls)
	slices.SortStableFunc(entries, func(a, b history.Entry) int { return a.Asked.Compare(b.Asked.Time) })
	isNamed := func(e history.Entry, name string) bool {
		return name == e.Name || name == strings.ToLower(e.Kind)+"/"+e.Name
	}
	var wanted []string
	for _, name := range names {
		if !slices.ContainsFunc(entries, func(e history.Entry) bool { return isNamed(e, name) }) {
			groups, err := f.Select(ctx, fleet.Scope{Names: []string{name}})
			if err != nil {
				return nil, fmt.Errorf("%w, and none is on record", err)
			}
			name = cmp.Or(groups[0].Root.SetName(), groups[0].Name()) // A member is recorded under its set.
		}
		wanted = append(wanted, name)
	}
	notes := []string{noAuditLog}
	if stock, err := f.UnderStock(ctx); err != nil {
		return nil, err
	} else if stock {
		notes = append(notes, fleet.StockNote+". Their handovers are not recorded.")
	}
	return &History{Notes: notes, Results: lo.Filter(entries, func(e history.Entry, _ int) bool {
		return len(wanted) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return isNamed(e, name) })
	})}, nil
}

// Print writes a row for each handover, and then what went wrong with any.
func (h *History) Print(out *console.Printer) {
	table := console.NewTable("ASKED", "NAME", "TO", "BY", "OUTCOME", "TOOK", "MEMBERS", "REASON")
	styles := map[history.Outcome]console.Style{history.Completed: console.Good, history.Refused: console.Bad, history.RolledBack: console.Bad, history.Partial: console.Note}
	var troubles []string
	for _, e := range h.Results {
		asked, name, took := e.Asked.UTC().Format(time.RFC3339), fleet.Name(pair.Kind(e.Kind), e.Name), ""
		if e.MembersOnly {
			name += " (members)"
		}
		if e.Ended != nil {
			took = duration.HumanDuration(e.Ended.Sub(e.Asked.Time))
		}
		if e.Outcome == history.Partial {
			took, troubles = "", append(troubles, fmt.Sprintf("%s, asked %s, has left %s under %s.", name, asked, console.Count(e.LeftBehind, "member"), mapi.Other(e.To)))
		}
		if e.Detail != "" {
			troubles = append(troubles, fmt.Sprintf("%s, asked %s, met this: %s", name, asked, e.Detail))
		}
		table.Row(asked, name, e.To, cmp.Or(e.User, "("+cmp.Or(e.Tool, "unknown")+")"), styles[e.Outcome].Of(string(e.Outcome)), took, e.Members, e.Reason)
	}
	if len(h.Results) == 0 {
		out.Printf("No handover is on record.")
	} else {
		out.Table(table)
	}
	out.Blank()
	for _, line := range append(troubles, h.Notes...) {
		out.Printf("%s", line)
	}
}
