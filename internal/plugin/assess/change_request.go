package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// document writes Markdown in which only the format strings are markup.
type document struct{ out *console.Printer }

func (d document) line(format string, args ...any) {
	d.out.Printf(format, lo.Map(args, func(arg any, _ int) any { return console.MarkdownText(fmt.Sprint(arg)) })...)
}

func (d document) paragraph(format string, args ...any) {
	d.out.Blank()
	d.line(format, args...)
}

func (d document) table(headings ...string) (row func(cells ...any)) {
	d.paragraph("| " + strings.Join(headings, " | ") + " |")
	d.line(strings.Repeat("|-", len(headings)) + "|")
	return func(cells ...any) { d.line(strings.Repeat("| %s ", len(cells))+"|", cells...) }
}

// commands may hold only names that a cluster would accept, since nothing is escaped in a code block.
func (d document) commands(lines ...string) {
	d.paragraph("```sh")
	for _, line := range lines {
		d.out.Printf("%s", line)
	}
	d.line("```")
}

// PrintChangeRequest writes the report as a Markdown document for a change board.
func (r *Report) PrintChangeRequest(out *console.Printer, cluster string) {
	d := document{out}
	d.line("# Change request: hand over machine management%s", prefixed(" on ", cluster))
	d.paragraph("A handover changes which API manages a Machine. It launches, restarts and terminates no instance, and drains no Node.")
	r.writeTerms(d)
	r.writeScope(d)
	r.writeRisks(d)
	for _, target := range []pair.Side{pair.CAPI, pair.MAPI} {
		if waves := r.waves(target); len(waves) > 0 {
			writeProcedure(d, target, waves)
		}
	}
}

// writeTerms says what the board agrees to beyond these sets.
func (r *Report) writeTerms(d document) {
	d.paragraph("## What cannot be undone")
	d.paragraph("This needs the feature gate `MachineAPIMigration`, which comes with the feature set `TechPreviewNoUpgrade`. " +
		"That can never be turned off again. It blocks minor upgrades for good, and Red Hat does not support such a cluster in production.")
	d.paragraph("machine-handover is no Red Hat product. While it is installed it replaces OpenShift's own machine controllers, " +
		"and the cluster cannot be upgraded at all. A cluster administrator installs it before this change.")
	d.paragraph("## Git")
	d.paragraph("A manifest that sets `spec.authoritativeAPI` undoes a handover when it is applied, so remove that line first. " +
		"Afterwards, changes to the old manifest reach only a mirror. Commit the output of `oc handover convert --all --output-dir` in its place.")
	managed := lo.FilterMap(r.Results, func(result Result, _ int) (string, bool) {
		return fleet.Name(result.Kind, result.Name), slices.ContainsFunc(result.Dependents, func(d Dependent) bool { return d.Kind == "GitOps" })
	})
	if len(managed) > 0 {
		d.paragraph("A GitOps tool applies these: %s.", strings.Join(managed, ", "))
	}
}

func (r *Report) writeScope(d document) {
	d.paragraph("## Scope")
	row := d.table("Name", "Machines", "To", "Verdict", "Source")
	for _, result := range r.Results {
		source := "the cluster"
		if result.Source != nil {
			source = result.Source.String()
		}
		row(fleet.Name(result.Kind, result.Name), result.Machines, result.To, result.Verdict.Text().Value, source)
	}
	d.paragraph("In all: %s. What is blocked is no part of this change.", cmp.Or(r.counts(), "nothing"))
	notes := append(lo.Compact([]string{r.Release.Unsupported, r.Release.Caveat}), r.Notes...)
	if r.DryRun != nil {
		notes = append(notes, r.DryRun.String())
	}
	for _, note := range notes {
		d.paragraph("Note: %s", note)
	}
	for _, problem := range r.Problems {
		d.paragraph("**Not judged:** %s", problem)
	}
}

func (r *Report) writeRisks(d document) {
	d.paragraph("## Risks")
	if slices.ContainsFunc(r.Results, func(result Result) bool { return len(result.Findings) > 0 }) {
		row := d.table("Name", "Severity", "Code", "Field", "Finding", "Way out")
		for _, result := range r.Results {
			for _, f := range result.Findings {
				row(fleet.Name(result.Kind, result.Name)+prefixed(": ", Abridge(f.Members)), f.Severity, f.Code, f.Path, f.Message, f.WayOut)
			}
		}
	} else {
		d.paragraph("The check has no finding.")
	}
	if dependents := r.dependents(); len(dependents) > 0 {
		d.paragraph("### What depends on them")
		row := d.table("Dependent", "Of", "What happens to it")
		for _, dependent := range dependents {
			row(dependent.thing, strings.Join(dependent.names, ", "), dependent.thing.Effect)
		}
	}
	if changes := r.nodeChanges(); len(changes) > 0 {
		d.paragraph("### What changes on Nodes and instances")
		row := d.table("Of", "Change")
		for _, change := range changes {
			row(strings.Join(change.names, ", "), "A Node loses nothing, and gains "+change.thing+".")
		}
		for _, difference := range r.Differences {
			row(strings.Join(difference.AppliesTo, ", "), difference.Message)
		}
	}
}

// waves orders what can move by its risk, the least first. The first wave is one set. It has Machines, so that it shows
// something, unless all such sets are of more than everyday risk.
func (r *Report) waves(target pair.Side) [][]Result {
	const size = 3
	moving := lo.UniqBy(lo.Filter(r.Results, func(result Result, _ int) bool {
		return result.To == target && result.willMove() && len(validation.IsDNS1123Subdomain(result.Name)) == 0
	}), func(result Result) string { return fleet.Name(result.Kind, result.Name) })
	slices.SortStableFunc(moving, func(a, b Result) int {
		return cmp.Or(slices.CompareFunc(a.risks, b.risks, func(a, b risk) int { return a.rank - b.rank }), cmp.Compare(b.Kind, a.Kind), a.Machines-b.Machines)
	})
	if len(moving) == 0 {
		return nil
	}
	first := max(0, slices.IndexFunc(moving, func(result Result) bool {
		return result.Kind == pair.MachineSet && result.Machines > 0 && lo.FirstOrEmpty(result.risks).rank <= riskOfNeighbours
	}))
	return append([][]Result{{moving[first]}}, lo.Chunk(slices.Concat(moving[:first], moving[first+1:]), size)...)
}

func writeProcedure(d document, target pair.Side, waves [][]Result) {
	names := func(results []Result) string {
		return strings.Join(lo.Map(results, func(r Result, _ int) string { return fleet.Name(r.Kind, r.Name) }), " ")
	}
	all := slices.Concat(waves...)
	d.paragraph("## Order, to %s", target)
	d.paragraph("The least risk goes first, and what serves the whole cluster goes last. Of equals, the smaller goes first.")
	row := d.table("Wave", "Name", "Machines", "Why it is no earlier")
	for i, wave := range waves {
		for _, result := range wave {
			why := strings.Join(lo.Map(result.risks, func(r risk, _ int) string { return r.why }), "; ")
			row(i+1, fleet.Name(result.Kind, result.Name), result.Machines, cmp.Or(why, "no risk is known"))
		}
	}
	d.paragraph("## Commands, to %s", target)
	commands := []string{"oc handover status", fmt.Sprintf("oc handover check %s --to %s", names(all), target)}
	if sets := lo.Filter(all, func(r Result, _ int) bool { return r.Kind == pair.MachineSet }); target == pair.CAPI && len(sets) > 0 {
		commands = append(commands, "oc handover rehearse "+names(sets))
	}
	move := fmt.Sprintf(` --to %s --reason "$CHANGE" --receipt receipt.json`, target)
	commands = append(commands, "oc handover migrate "+names(waves[0])+move, "oc handover verify receipt.json")
	if len(waves) > 1 {
		commands = append(commands, "oc handover migrate "+names(all[1:])+move+" --wave 3 --soak 10m", "oc handover verify receipt.json")
	}
	d.paragraph("Set `CHANGE` to this request's number. Go on only while each command exits with 0. The Roles `machine-handover-reader` and `machine-handover-operator` suffice.")
	d.commands(append(commands, "oc handover history")...)

	d.paragraph("## The way back, to %s", mapi.Other(target))
	d.paragraph("The first command withdraws what has not committed, and the second hands back what has. Neither touches an instance.")
	d.commands("oc handover cancel "+names(all), fmt.Sprintf("oc handover migrate %s --to %s", names(all), mapi.Other(target)))
	if target == pair.CAPI {
		d.paragraph("After `retire`, add `--unretire` to the second. If Cluster API is down, add `--force`, which also takes the Roles `machine-handover-rescuer`.")
	}
}
