package rollout

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/receipt"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

const (
	barWidth = 20
	// Without a live display, a wait gets a line once it has lasted this long.
	notableWait = 3 * time.Second
)

// progress shows a run: a line for each group that ends, and below them those under way.
type progress struct {
	rollout *Rollout
	out     *console.Printer
	waits   map[*Task]*wait
}

type wait struct {
	cause    string
	since    time.Time
	reported bool
}

func newProgress(r *Rollout, out *console.Printer) *progress {
	return &progress{rollout: r, out: out, waits: map[*Task]*wait{}}
}

func (p *progress) started(t *Task) {
	if !p.out.CanRedraw() {
		p.out.Printf("%s: moving to %s", t.name(), t.To)
	}
}

func (p *progress) ended(t *Task) {
	if t.Outcome == Failed {
		p.out.Printf("%s: %s: %s", t.name(), console.Bad.Of("failed"), t.Detail)
		return
	}
	p.out.Printf("%s: %s in %s", t.name(), console.Good.Of("moved"), time.Since(t.started).Round(100*time.Millisecond))
}

func (p *progress) waveEnded() {
	if r := p.rollout; r.options.Soak > 0 {
		p.out.Printf("Wave %d of %d is through. Watching its Nodes and instances for %s.", r.current, r.last, r.options.Soak)
	} else {
		p.out.Printf("Wave %d of %d is through.", r.current, r.last)
	}
}

func (p *progress) refresh(ctx context.Context) {
	table, footer := console.NewTable(), console.NewTable()
	for _, t := range p.rollout.Groups {
		if t.Outcome != Unfinished {
			continue
		}
		t.Detail = p.cause(ctx, t)
		table.Row(t.name(), bar(t.arrived, t.total), fmt.Sprintf("%d/%d", t.arrived, t.total), t.Detail)
		p.reportWait(t)
	}
	if left := time.Until(p.rollout.soakEnds); left > 0 {
		footer.Row(fmt.Sprintf("This wave is watched for another %s.", left.Round(time.Second)))
	}
	footer.Row(p.rollout.summary() + " Ctrl-C starts nothing new.")
	p.out.Live(table, footer)
}

// cause prefers the Lease's account, which names the step.
func (p *progress) cause(ctx context.Context, t *Task) string {
	f := p.rollout.fleet
	if err := f.Trouble(); err != nil {
		return "lost touch with the cluster: " + err.Error()
	}
	held, err := f.Lease(ctx, t.lease)
	if err == nil && held.Holder != "" && held.Annotations[lease.WaitingForAnnotation] != "" {
		return held.Labels[lease.StepLabel] + ": " + held.Annotations[lease.WaitingForAnnotation]
	}
	return t.Detail
}

func (p *progress) reportWait(t *Task) {
	w := p.waits[t]
	switch {
	case w == nil || w.cause != t.Detail:
		p.waits[t] = &wait{cause: t.Detail, since: time.Now()}
	case !w.reported && !p.out.CanRedraw() && time.Since(w.since) > notableWait:
		w.reported = true
		p.out.Printf("%s: waiting: %s", t.name(), t.Detail)
	}
}

func bar(done, total int) string {
	filled := barWidth * done / max(total, 1)
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled) + "]"
}

func (r *Rollout) summary() string {
	var counts []string
	for _, c := range []struct {
		outcome Outcome
		words   string
	}{
		{Moved, "moved"}, {AlreadyThere, "already there"}, {Unfinished, "unfinished"},
		{NotStarted, "not started"}, {Blocked, "blocked"}, {Failed, "failed"},
	} {
		if n := r.Count(c.outcome); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, c.words))
		}
	}
	return strings.Join(counts, ", ") + "."
}

// HarmAdvice is the way out for a run that harm has stopped.
const HarmAdvice = "Find the cause first. Mend it, or accept it with oc handover verify RECEIPT --accept MACHINE, and run the same command again. Or migrate back."

// PrintOutcome writes what came of the run, and what is left to do.
func (r *Rollout) PrintOutcome(out *console.Printer) {
	out.Blank()
	if r.Stopped != "" {
		out.Printf("%s", console.Note.Of(r.Stopped+"."))
	}
	receipt.PrintHarm(out, r.Harm)
	for _, task := range r.Groups {
		if task.Outcome == Unfinished {
			out.Printf("%s is unfinished: %s", task.name(), task.Detail)
		}
		if len(task.Deleted) > 0 {
			out.Printf("%s: deleted %s, which never got an instance.", task.name(), assess.Abridge(task.Deleted))
		}
		if task.printStranded(out); len(task.LeftBehind) > 0 {
			out.Printf("Run the same command again to delete or move what stays.")
		}
	}
	if len(r.InFlight) > 0 {
		out.Printf("Still in flight, and the controllers carry on with these:")
		table := console.NewTable()
		for _, request := range r.InFlight {
			table.Row("  "+fleet.Name(request.Kind, request.Name), "to "+request.To, cmp.Or(request.Reason, "Requested"), request.Message)
		}
		out.Table(table)
		out.Printf("Withdraw them with oc handover cancel.")
		if r.fence != nil {
			out.Printf("The webhooks stay open to our controllers' pauses until a run with --force ends with no request standing.")
		}
	} else if r.Stopped != "" && r.Instances != nil {
		out.Printf("Nothing is in flight.")
	}
	if r.Stopped != "" && len(r.Harm) > 0 {
		out.Printf("%s", HarmAdvice)
	} else if r.Stopped != "" {
		out.Printf("Run the same command again to resume.")
	}
	out.Printf("To %s: %s", r.To, r.summary())
	if r.Instances != nil {
		assess.PrintInstances(out, r.Instances)
	}
}
