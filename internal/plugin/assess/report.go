package assess

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// Report is the outcome of check.
type Report struct {
	Release     fleet.Release `json:"release"`
	Results     []Result      `json:"results"`
	Differences []Difference  `json:"differences,omitempty"`
	// Problems are input that could not be read.
	Problems []manifest.Problem `json:"problems,omitempty"`
	// Skipped counts the other documents in the input, by kind.
	Skipped map[string]int `json:"skipped,omitempty"`
	Notes   []string       `json:"notes,omitempty"`
	// DryRun is nil for files, and for a cluster without Cluster API.
	DryRun *DryRun `json:"dryRun,omitempty"`

	subjects []Subject
}

// NewReport assesses the subjects.
func NewReport(subjects []Subject) *Report {
	report := &Report{Results: make([]Result, len(subjects)), subjects: subjects}
	for i, subject := range subjects {
		result := Assess(subject)
		if subject.Exists() && result.Verdict != Done {
			result.Dependents = dependentsOf(subject)
			result.risks = risksOf(subject, result)
		}
		if result.willMove() && subject.Target == pair.CAPI && subject.Root.MAPI != nil {
			result.NodeChanges = nodeChangesOf(subject)
		}
		report.Results[i] = result
	}
	report.Differences = differencesOf(subjects, report.Results)
	return report
}

// Count returns how many results have that verdict.
func (r *Report) Count(verdict Verdict) int {
	return lo.CountBy(r.Results, func(result Result) bool { return result.Verdict == verdict })
}

var verdictTexts = map[Verdict]console.Text{
	Ready:             console.Good.Of("ready"),
	ReadyWithWarnings: console.Note.Of("ready with warnings"),
	Blocked:           console.Bad.Of("blocked"),
	Done:              console.Plain.Of("already there"),
}

// Text returns the verdict in words.
func (v Verdict) Text() console.Text { return verdictTexts[v] }

// Print writes the table of verdicts, the findings and a summary. Problems are left to the caller.
func (r *Report) Print(out *console.Printer) {
	PrintRelease(out, r.Release)
	if len(r.Results) > 0 {
		out.Table(r.table())
		for _, result := range r.Results {
			result.PrintFindings(out)
		}
		out.Blank()
		r.printDependents(out)
		printDifferences(out, r.Differences)
	}
	if r.DryRun != nil && r.DryRun.Skipped != "" {
		out.Printf("%s", r.DryRun)
	}
	if counts := r.counts(); counts != "" {
		out.Printf("%s.", counts)
	}
	PrintLeftOut(out, r.Skipped, r.Notes)
}

func (r *Report) counts() string {
	var counts []string
	for _, verdict := range []Verdict{Ready, ReadyWithWarnings, Blocked, Done} {
		if n := r.Count(verdict); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, verdict.Text().Value))
		}
	}
	return strings.Join(counts, ", ")
}

func (r *Report) table() *console.Table {
	fromFiles := r.Results[0].Source != nil
	table := console.NewTable("NAME", "MACHINES", "TO", "VERDICT")
	if fromFiles {
		table = console.NewTable("NAME", "TO", "VERDICT", "SOURCE")
	}
	for _, result := range r.Results {
		if name := fleet.Name(result.Kind, result.Name); fromFiles {
			table.Row(name, result.To, result.Verdict.Text(), result.Source)
		} else {
			table.Row(name, result.Machines, result.To, result.Verdict.Text())
		}
	}
	return table
}

// PrintLeftOut says how many documents of other kinds the input had, and adds the notes.
func PrintLeftOut(out *console.Printer, skipped map[string]int, notes []string) {
	var total int
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(skipped)) {
		total += skipped[kind]
		kinds = append(kinds, fmt.Sprintf("%d %s", skipped[kind], kind))
	}
	if total > 0 {
		out.Printf("Skipped %s: %s.", console.Count(total, "other object"), strings.Join(kinds, ", "))
	}
	for _, note := range notes {
		out.Printf("%s", note)
	}
}

// PrintFindings writes a paragraph about the result, unless there is nothing to say.
func (r Result) PrintFindings(out *console.Printer) {
	if len(r.Findings) == 0 {
		return
	}
	heading := fleet.Name(r.Kind, r.Name)
	if r.Source != nil {
		heading += " (" + r.Source.String() + ")"
	}
	out.Blank()
	out.Printf("%s", console.Bold.Of(heading))
	for _, f := range r.Findings {
		severity := console.Note.Of("warning")
		if f.Severity == convert.Blocker {
			severity = console.Bad.Of("blocker")
		}
		out.Printf("  %s %s%s%s", severity, f.Code, prefixed(" at ", f.Path), prefixed(" on ", Abridge(f.Members)))
		out.Printf("    %s", f.Message)
		if f.WayOut != "" {
			out.Printf("    Way out: %s", f.WayOut)
		}
	}
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// Abridge lists the first few names.
func Abridge(names []string) string { return mapi.Abridge(names, 3) }

// PrintRelease writes what must come before any verdict, if anything.
func PrintRelease(out *console.Printer, r fleet.Release) {
	if r.Unsupported != "" {
		out.Printf("%s.", console.Bad.Of(r.Unsupported))
	}
	if r.Caveat != "" {
		out.Printf("%s", r.Caveat)
	}
	if r.Unsupported+r.Caveat != "" {
		out.Blank()
	}
}

// PrintInstances says how a comparison of instances came out.
func PrintInstances(out *console.Printer, i *fleet.Instances) {
	for _, changed := range i.Changed {
		now := "has " + changed.After
		if changed.After == "" {
			now = "is gone or being deleted, or has none"
		}
		out.Printf("%s Machine %s had %s, and now %s.", console.Bad.Of("Instance changed:"), changed.Machine, changed.Before, now)
	}
	if i.ScaledAway > 0 {
		out.Printf("Scaling down removed %s meanwhile.", console.Count(i.ScaledAway, "Machine"))
	}
	if len(i.LostBefore) > 0 {
		out.Printf("%s %s.", console.Bad.Of("The instance was gone already for"), Abridge(i.LostBefore))
	}
	if len(i.Changed) == 0 && i.Unchanged > 0 {
		every := lo.Ternary(i.ScaledAway+len(i.LostBefore) == 0, "Every", "Every other")
		out.Printf("%s (%s checked).", console.Good.Of(every+" instance id is unchanged"), console.Count(i.Unchanged, "Machine"))
	}
}
