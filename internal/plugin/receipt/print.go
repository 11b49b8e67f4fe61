package receipt

import (
	"fmt"
	"strconv"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Print writes a row for each group, and a line for each harm.
func (v *Verification) Print(out *console.Printer) {
	table := console.NewTable("NAME", "UNCHANGED", "SCALED AWAY", "ADDED", "HARMED")
	var unchanged, scaledAway, harmed int
	for _, r := range v.Results {
		n := len(lo.UniqBy(r.Harm, func(h Harm) string { return h.Machine }))
		table.Row(fleet.Name(r.Kind, r.Name), r.Unchanged, len(r.ScaledAway), len(r.Added), lo.Ternary(n > 0, console.Bad, console.Plain).Of(strconv.Itoa(n)))
		unchanged, scaledAway, harmed = unchanged+r.Unchanged, scaledAway+len(r.ScaledAway), harmed+n
	}
	out.Table(table)
	out.Blank()
	if harmed > 0 {
		out.Printf("If any of this was planned, run verify again with --accept MACHINE.")
	}
	PrintHarm(out, v.Harm())
	for _, note := range v.Notes {
		out.Printf("%s", note)
	}
	verdict := console.Good.Of("No harm")
	if unknown := lo.CountBy(v.Harm(), func(h Harm) bool { return h.Code == CannotTell }); harmed > unknown {
		verdict = console.Bad.Of("Harm to " + console.Count(harmed-unknown, "Machine"))
	} else if unknown > 0 {
		verdict = console.Bad.Of("Cannot tell for " + console.Count(unknown, "Machine"))
	}
	counts := fmt.Sprintf("%d unchanged, %d scaled away", unchanged, scaledAway)
	if replaced := lo.SumBy(v.Results, func(r Result) int { return len(r.Replaced) }); replaced > 0 {
		counts += fmt.Sprintf(", %d replaced by roll", replaced)
	}
	if accepted := lo.SumBy(v.Results, func(r Result) int { return len(r.Accepted) }); accepted > 0 {
		counts += fmt.Sprintf(", %d accepted", accepted)
	}
	out.Printf("%s: %s.", verdict, counts)
}

// PrintHarm writes a line for each.
func PrintHarm(out *console.Printer, harm []Harm) {
	for _, h := range harm {
		out.Printf("%s Machine %s: %s.", console.Bad.Of(string(h.Code)+":"), h.Machine, h.Message)
	}
}
