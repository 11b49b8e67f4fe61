// Package rollout makes and withdraws requests. The controllers do the handovers; all it keeps is in the objects, so
// a run that was cut short is resumed by running it again.
package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fence"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/receipt"
	"github.com/machine-handover/machine-handover/internal/plugin/rehearsal"
)

// Options say what to move, and how.
type Options struct {
	Scope       fleet.Scope
	Target      pair.Side
	SetsOnly    bool
	MaxParallel int
	KeepGoing   bool
	// Wave, if not 0, is how many groups move before each Soak.
	Wave   int
	Soak   time.Duration
	Reason string
	// Unretire creates the Machine API side of what has none.
	Unretire bool
	// Force returns to Machine API whatever state the managers of Cluster API are in.
	Force bool
	// Earlier, if set, is the receipt of earlier runs.
	Earlier *receipt.Receipt
}

// Outcome is where a group stands in a run.
type Outcome string

// The outcomes. The first three are known from the plan.
const (
	AlreadyThere Outcome = "AlreadyThere"
	Blocked      Outcome = "Blocked"
	NotStarted   Outcome = "NotStarted"
	Unfinished   Outcome = "Unfinished"
	Moved        Outcome = "Moved"
	Failed       Outcome = "Failed"
)

// Rollout is a plan, and later what came of it.
type Rollout struct {
	To     pair.Side `json:"to"`
	Groups []*Task   `json:"results"`
	Notes  []string  `json:"notes,omitempty"`
	// Stopped says why the run ended early.
	Stopped string `json:"stopped,omitempty"`
	// InFlight are the requests that still stood at the end.
	InFlight  []Request        `json:"inFlight,omitempty"`
	Instances *fleet.Instances `json:"instances,omitempty"`
	// Harm is what stopped the run.
	Harm       []receipt.Harm      `json:"harm,omitempty"`
	Rehearsals []*rehearsal.Result `json:"rehearsals,omitempty"`

	options  Options
	fleet    *fleet.Fleet
	warnings []string
	fence    *fence.Fence
	waves
}

// Plan checks the groups in scope. It writes nothing.
func Plan(ctx context.Context, f *fleet.Fleet, options Options) (*Rollout, error) {
	subjects, notes, err := assess.Select(ctx, f, options.Scope, options.Target, options.Unretire)
	if err != nil {
		return nil, err
	}
	r := &Rollout{To: options.Target, Groups: []*Task{}, Notes: notes, options: options, fleet: f}
	asker := history.Asker{User: f.User(ctx), Reason: options.Reason, Tool: fleet.FieldManager, Whole: !options.SetsOnly}
	var managed []string
	for _, subject := range subjects {
		if options.SetsOnly && subject.Root.Kind == pair.Machine && len(options.Scope.Names) == 0 {
			continue
		}
		subject.SetOnly = options.SetsOnly
		task := newTask(subject, asker, options.Force, f.Now())
		r.Groups = append(r.Groups, task)
		if tool := subject.GitOpsTool(); tool != "" && task.Outcome == NotStarted {
			managed = append(managed, fmt.Sprintf("%s (%s)", subject.Name(), tool))
		}
	}
	if err := f.Facts.ReadFailure(); err != nil {
		return nil, err
	}
	if err := r.planWaves(ctx); err != nil {
		return nil, err
	}
	if options.Force {
		if r.fence, err = fence.Plan(ctx, f); err != nil {
			return nil, err
		}
	}
	if len(managed) > 0 {
		r.warnings = append(r.warnings, "A GitOps tool applies "+assess.Abridge(managed)+": if Git sets spec.authoritativeAPI, it will undo the request")
	}
	controllers, err := f.Controllers(ctx)
	if err != nil {
		r.warnings = append(r.warnings, err.Error())
	}
	for _, controller := range controllers {
		if !controller.Running {
			r.warnings = append(r.warnings, controller.Problem)
		}
	}
	managers, _ := f.Managers(ctx) // Only for a hint.
	for _, manager := range managers {
		if !manager.Running && options.Target == pair.MAPI && !options.Force {
			r.warnings = append(r.warnings, manager.Problem+". To return without it, pass --force")
		}
	}
	return r, nil
}

// Count returns how many groups have one of the outcomes.
func (r *Rollout) Count(outcomes ...Outcome) int {
	return lo.CountBy(r.Groups, func(task *Task) bool { return slices.Contains(outcomes, task.Outcome) })
}

// Succeeded reports whether every group is under the target with the instances it had.
func (r *Rollout) Succeeded() bool {
	return r.Count(AlreadyThere, Moved) == len(r.Groups) && len(r.Harm) == 0 && (r.Instances == nil || len(r.Instances.Changed) == 0)
}

// SetsToMove names the sets that the plan moves.
func (r *Rollout) SetsToMove() []string {
	return lo.FilterMap(r.Groups, func(t *Task, _ int) (string, bool) {
		return t.Name, t.Kind == pair.MachineSet && t.Outcome == NotStarted
	})
}

// Work describes what the plan moves, as in "2 sets and 6 Machines".
func (r *Rollout) Work() string {
	return fleet.Describe(lo.FlatMap(r.Groups, func(t *Task, _ int) []pair.Kind { return lo.Ternary(t.Outcome == NotStarted, t.todo, nil) }))
}

// PrintPlan writes what will move, and all that the check found.
func (r *Rollout) PrintPlan(out *console.Printer) {
	table := console.NewTable("NAME", "VERDICT", "PLAN")
	for _, task := range r.Groups {
		plan := ""
		if task.Outcome == NotStarted {
			plan = fmt.Sprintf("move %s to %s", fleet.Describe(task.todo), r.To)
		}
		if task.Wave > 0 {
			plan = fmt.Sprintf("wave %d: %s", task.Wave, plan)
		}
		table.Row(task.name(), task.Verdict.Text(), plan)
	}
	if len(r.Groups) > 0 {
		out.Table(table)
		for _, task := range r.Groups {
			task.PrintFindings(out)
			task.printStranded(out)
		}
		out.Blank()
	}
	if r.fence != nil {
		r.fence.Print(out)
	}
	receipt.PrintHarm(out, r.Harm)
	assess.PrintLeftOut(out, nil, r.Notes)
	for _, warning := range r.warnings {
		out.Warn(warning)
	}
}
