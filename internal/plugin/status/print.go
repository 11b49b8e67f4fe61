package status

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Print writes the tables, and to standard error what is wrong with the controllers.
func (s *Status) Print(c *console.Console, now time.Time) {
	if len(s.Rows) == 0 {
		c.Err.Printf("No sets or Machines found.")
	} else {
		for _, table := range s.tables(now) {
			c.Out.Table(table)
		}
		c.Out.Blank()
		c.Out.Printf("%s", s.Summary)
	}
	for _, warning := range s.warnings() {
		c.Err.Warn(warning)
	}
	for _, note := range s.Notes {
		c.Err.Printf("%s", note)
	}
}

func (s *Status) warnings() []string {
	warnings := slices.Clone(s.Warnings)
	for _, controller := range slices.Concat(s.Controllers, s.Managers) {
		if !controller.Running {
			warnings = append(warnings, controller.Problem)
		}
	}
	return warnings
}

func (s *Status) tables(now time.Time) []*console.Table {
	rows := console.NewTable("NAME", "AUTHORITY", "MAPI", "CAPI", "SYNCED", "HOLDER", "STEP", "READY", "OUTDATED", "WAITED", "AT FAULT", "WAITING FOR")
	members := console.NewTable("MEMBER", "AUTHORITY", "SYNCED", "PHASE", "INSTANCE", "WAITED", "AT FAULT", "WAITING FOR")
	tables := []*console.Table{rows}
	for _, r := range s.Rows {
		rows.Row(fleet.Name(r.Kind, r.Name), r.authority(), r.Machines[pair.MAPI], r.Machines[pair.CAPI], r.synced(), r.holder(), r.Step,
			r.ready(), lo.Ternary(r.Outdated > 0, strconv.Itoa(r.Outdated), ""), r.waited(now), r.AtFault, r.waitingFor())
		for _, m := range r.Members {
			members.Row(m.Name, m.authority(), m.synced(), m.Phase, m.Instance, m.waited(now), m.AtFault, m.waitingFor())
			tables = []*console.Table{rows, blankLine(), members}
		}
	}
	return tables
}

func blankLine() *console.Table {
	table := console.NewTable()
	table.Row()
	return table
}

func (s Summary) String() string {
	all := func(counts map[pair.Side]int) int { return counts[pair.MAPI] + counts[pair.CAPI] }
	return fmt.Sprintf("Under ClusterAPI: %d of %s, %d of %s. Ready: %d of %d. Waiting: %d.",
		s.Sets[pair.CAPI], console.Count(all(s.Sets), "set"), s.Machines[pair.CAPI], console.Count(all(s.Machines), "Machine"), s.Ready, s.Desired, s.Waiting)
}

func (r Readiness) ready() console.Text {
	return lo.Ternary(r.Ready < r.Desired, console.Note, console.Plain).Of(fmt.Sprintf("%d/%d", r.Ready, r.Desired))
}

func (s State) waited(now time.Time) string {
	if s.WaitingSince.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(0, now.Sub(s.WaitingSince.Time)))
}

func (s State) authority() console.Text {
	if s.Requested != "" {
		return console.Note.Of(fmt.Sprintf("%s->%s", s.Authority, s.Requested))
	}
	return console.Plain.Of(string(s.Authority))
}

func (s State) synced() console.Text {
	styles := map[corev1.ConditionStatus]console.Style{corev1.ConditionTrue: console.Good, corev1.ConditionFalse: console.Bad}
	return styles[corev1.ConditionStatus(s.Synchronized)].Of(s.Synchronized)
}

func (s State) waitingFor() console.Text {
	if s.Handover == mapi.ReasonRefused || s.Handover == mapi.ReasonRolledBack {
		return console.Bad.Of(s.Handover + ": " + s.WaitingFor)
	}
	if s.Failure != "" {
		return console.Bad.Of(strings.Join(lo.Compact([]string{s.WaitingFor, s.Failure}), "; "))
	}
	return console.Plain.Of(s.WaitingFor)
}

// holder leaves out the direction, which the Lease adds for those who see nothing else.
func (r Row) holder() console.Text {
	holder, _, _ := strings.Cut(r.LeaseHolder, " (")
	if r.LeaseExpired {
		return console.Bad.Of(holder + " (expired)")
	}
	return console.Plain.Of(holder)
}

// Watch shows the status until ctx ends: redrawn on a terminal, and otherwise written again as it changes.
func Watch(ctx context.Context, f *fleet.Fleet, scope fleet.Scope, c *console.Console, format console.Format) error {
	for last := (*Status)(nil); ctx.Err() == nil && c.Out.Err() == nil; f.Await(ctx) {
		now, err := Collect(ctx, f, scope)
		if err != nil {
			return err
		}
		switch {
		case format == "" && c.Out.CanRedraw():
			now.redraw(c.Out, f.Now()) // The waits grow even if nothing changes.
		case reflect.DeepEqual(now, last):
		case format == console.YAML:
			c.Out.Printf("---")
			fallthrough
		case format == console.JSON:
			err = c.Out.Data(format, now)
		case last == nil:
			now.Print(c, f.Now())
		default:
			now.printChanges(c, last, f.Now())
		}
		if last = now; err != nil {
			return err
		}
	}
	return c.Out.Err()
}

// redraw puts the rows that wait for something first, since a large fleet does not fit on the screen.
func (s Status) redraw(out *console.Printer, now time.Time) {
	busy, idle := lo.FilterReject(s.Rows, func(r Row, _ int) bool { return r.WaitingFor != "" })
	s.Rows = append(busy, idle...)
	warnings, closing := console.NewTable(), blankLine()
	closing.Row(s.Summary)
	for _, warning := range s.warnings() {
		warnings.Row(console.Note.Of("Warning: " + warning + "."))
	}
	out.Live(slices.Concat([]*console.Table{warnings}, s.tables(now), []*console.Table{closing})...)
}

func (s *Status) printChanges(c *console.Console, last *Status, now time.Time) {
	before := last.tables(now)
	for i, table := range s.tables(now) {
		if i < len(before) {
			c.Out.Changes(before[i], table)
		} else {
			c.Out.Table(table)
		}
	}
	if s.Summary.String() != last.Summary.String() {
		c.Out.Printf("%s", s.Summary)
	}
	for _, warning := range s.warnings() {
		if !slices.Contains(last.warnings(), warning) {
			c.Err.Warn(warning)
		}
	}
	for i, controller := range s.Controllers {
		if controller.Running && i < len(last.Controllers) && !last.Controllers[i].Running {
			c.Err.Printf("%s is running again.", controller.Name)
		}
	}
}
