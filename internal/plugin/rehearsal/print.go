package rehearsal

import (
	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/plugin/console"
)

// PrintPlan writes what will be launched, and what cannot be.
func (r *Rehearsal) PrintPlan(out *console.Printer) {
	for _, result := range r.Results {
		switch {
		case result.Outcome == Blocked:
			out.Printf("%s: %s: %s", result.Name, console.Bad.Of("cannot be rehearsed"), result.Detail)
		case result.Member == "":
			out.Printf("%s: launch one Machine under ClusterAPI, and remove it; no member has a ready Node to compare it with", result.Name)
		default:
			out.Printf("%s: launch one Machine under ClusterAPI, compare it with %s, and remove it", result.Name, result.Member)
		}
	}
}

func (r *Result) print(out *console.Printer) {
	if r.Outcome == Failed {
		out.Printf("%s: %s: %s", r.Name, console.Bad.Of("failed"), r.Detail)
		return
	}
	out.Printf("%s: %s: %s joined as %s, and was drained", r.Name, console.Good.Of("passed"), r.Instance, r.Node)
	if len(r.Differences) > 0 {
		table := console.NewTable("  DIFFERENCE", "MEMBER", "REHEARSAL")
		for _, d := range r.Differences {
			table.Row("  "+d.Field, d.Member, d.Rehearsal)
		}
		out.Table(table)
	} else if r.Member != "" && len(r.Warnings) == 0 {
		out.Printf("  Its instance and Node are like those of %s.", r.Member)
	}
	for _, warning := range r.Warnings {
		out.Warn(warning)
	}
}

// PrintOutcome writes the closing line.
func (r *Rehearsal) PrintOutcome(out *console.Printer) {
	differing := lo.CountBy(r.Results, func(result *Result) bool { return len(result.Differences) > 0 })
	out.Printf("Rehearsed: %d passed (%d with differences), %d failed, %d not started.", r.Count(Passed), differing, r.Count(Failed), r.Count(Planned))
}
