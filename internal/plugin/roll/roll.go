// Package roll replaces a set's Machines with ones from its present template.
//
// It never changes the set's count, which is the autoscaler's, or Git's. It makes each new Machine outside the set, and
// once its Node is ready, marks an old member and lets the new one in. The set then has one too many, and deletes the
// marked one as in any scale-down. All state is in the objects, so a run can be cut short at any point.
package roll

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Outcome is where a set stands in a roll.
type Outcome string

// The outcomes.
const (
	UpToDate   Outcome = "UpToDate"
	Planned    Outcome = "Planned"
	Refused    Outcome = "Refused"
	Rolled     Outcome = "Rolled"
	Failed     Outcome = "Failed"
	Unfinished Outcome = "Unfinished"
)

// Options are the admin's choices.
type Options struct {
	// MaxSurge is how many instances a set may have beyond its count.
	MaxSurge int
	Every    bool
	Reason   string
	// NodeTimeout is how long a new Machine has to bring a ready Node.
	NodeTimeout time.Duration
}

// Roll is a plan, and later what came of it.
type Roll struct {
	Sets []*Set `json:"results"`

	Options `json:"-"`
	fleet   *fleet.Fleet
}

// Set is the roll of one set.
type Set struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Detail is why the set was refused, has failed or is unfinished.
	Detail string `json:"detail,omitempty"`
	// Resumed is set if an earlier run did not end.
	Resumed  bool      `json:"resumed,omitempty"`
	Machines []Machine `json:"machines"`
}

// Machine is one to replace.
type Machine struct {
	Name string `json:"name"`
	// Differs is empty for one that is up to date.
	Differs  []string `json:"differs,omitempty"`
	Replaced bool     `json:"replaced"`
}

// Plan says which Machines would go. It writes nothing.
func Plan(ctx context.Context, f *fleet.Fleet, scope fleet.Scope, options Options) (*Roll, error) {
	groups, err := f.Select(ctx, scope)
	if err != nil {
		return nil, err
	}
	r := &Roll{Sets: []*Set{}, Options: options, fleet: f}
	for _, group := range groups {
		if group.Root.Kind == pair.Machine && len(scope.Names) == 0 {
			continue
		}
		set := &Set{Name: group.Name(), Outcome: Refused, Machines: []Machine{}}
		if r.Sets = append(r.Sets, set); group.Root.Kind == pair.Machine {
			set.Detail = "only a set has a template: name the set, or delete this Machine to have it replaced"
			continue
		}
		v, err := r.look(ctx, group.Root.Name)
		if err != nil {
			return nil, err
		}
		set.plan(v, options.Every)
		if err := v.refusal(ctx); err != nil && set.Outcome == Planned {
			set.Outcome, set.Detail = Refused, err.Error()
		}
	}
	return r, nil
}

// plan leaves out of --every what an unfinished run of it has brought.
func (s *Set) plan(v *view, every bool) {
	outdated, earlier := v.Outdated(), history.RollOf(fleet.Object(v.Root))
	for _, member := range v.staying() {
		if every && (earlier == nil || !earlier.Every || slices.Contains(earlier.Machines, member.Name)) || outdated[member.Name] != nil {
			s.Machines = append(s.Machines, Machine{Name: member.Name, Differs: outdated[member.Name]})
		}
	}
	s.Resumed = earlier != nil || len(v.surges) > 0
	s.Outcome = lo.Ternary(len(s.Machines) > 0 || s.Resumed, Planned, UpToDate)
}

// Count returns how many sets have that outcome.
func (r *Roll) Count(outcome Outcome) int {
	return lo.CountBy(r.Sets, func(set *Set) bool { return set.Outcome == outcome })
}

// Succeeded reports whether no set has anything left to replace.
func (r *Roll) Succeeded() bool { return r.Count(Rolled)+r.Count(UpToDate) == len(r.Sets) }

// Work describes the plan, as in "6 Machines in 1 set".
func (r *Roll) Work() string {
	machines := lo.SumBy(r.Sets, func(set *Set) int { return lo.Ternary(set.Outcome == Planned, len(set.Machines), 0) })
	return console.Count(machines, "Machine") + " in " + console.Count(r.Count(Planned), "set")
}

// PrintPlan writes a row for each Machine that goes.
func (r *Roll) PrintPlan(out *console.Printer) {
	table := console.NewTable("SET", "REPLACE", "DIFFERS IN")
	for _, set := range r.Sets {
		for _, machine := range set.Machines {
			table.Row(set.Name, machine.Name, strings.Join(machine.Differs, ", "))
		}
	}
	if slices.ContainsFunc(r.Sets, func(set *Set) bool { return len(set.Machines) > 0 }) {
		out.Table(table)
		out.Blank()
	}
	for _, set := range r.Sets {
		switch {
		case set.Outcome == Refused:
			out.Printf("%s: %s: %s", set.Name, console.Bad.Of("refused"), set.Detail)
		case set.Outcome == UpToDate:
			out.Printf("%s: up to date", set.Name)
		case set.Resumed:
			out.Printf("%s: an earlier roll did not end, and is resumed", set.Name)
		}
	}
}
