package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"
)

func (r row) each(count int) float64 { return float64(count) / float64(r.units) }
func (r row) ourCPU() float64        { return lo.T2(r.cpu.split()).A.Seconds() }

var columns = []struct {
	title, format string
	of            func(row) float64
}{
	{"TIME", "%.3fs", func(r row) float64 { return r.time.Seconds() }},
	{"WRITES", "%.1f", func(r row) float64 { return r.each(r.requests.writes) }},
	{"CONFLICTS", "%.2f", func(r row) float64 { return r.each(r.requests.conflicts) }},
	{"DRY RUNS", "%.1f", func(r row) float64 { return r.each(r.requests.dryRuns) }},
	{"READS", "%.1f", func(r row) float64 { return r.each(r.requests.reads) }},
	{"EC2", "%.1f", func(r row) float64 { return r.each(int(r.load.ourEC2Calls)) }},
	{"OUR CPU", "%.1fs", row.ourCPU},
	{"OTHERS' WRITES", "%.1f", func(r row) float64 {
		return r.each(max(0, int(r.load.writes)-r.requests.writes+r.requests.leaseWrites))
	}},
	{"CAPA'S EC2", "%.1f", func(r row) float64 { return r.each(int(r.load.capaEC2Calls)) }},
	{"WATCHED KiB", "%.0f", func(r row) float64 { return r.each(int(r.load.watchBytes)) / 1024 }},
	{"IN POLICIES", "%.1fs", func(r row) float64 { return r.load.policySeconds }},
	{"OTHERS' CPU", "%.1fs", func(r row) float64 { return lo.T2(r.cpu.split()).B.Seconds() }},
}

func median[T any, V cmp.Ordered](items []T, value func(T) V) V {
	values := lo.Map(items, func(item T, _ int) V { return value(item) })
	slices.Sort(values)
	return values[len(values)/2]
}

func (o options) report(out io.Writer, runs []*bench) error {
	fmt.Fprintf(out, "\n%d sets of %d Machines, %d cores, medians of %d. Counts are per Machine; per set for one set; totals at rest.\n",
		o.sets, o.replicas, runtime.NumCPU(), o.rounds)
	if o.clone {
		fmt.Fprintln(out, "The instances are clones of one in moto.")
	}
	subjects := lo.PartitionBy(runs, func(b *bench) string { return b.name })
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\nWORK\tRUN")
	for _, column := range columns {
		fmt.Fprint(table, "\t", column.title)
	}
	for _, phase := range runs[0].rows {
		for _, rounds := range subjects {
			rows := lo.FilterMap(rounds, func(b *bench, _ int) (row, bool) {
				return lo.Find(b.rows, func(r row) bool { return r.name == phase.name })
			})
			if len(rows) == 0 {
				continue
			}
			fmt.Fprintf(table, "\n%s\t%s", phase.name, rounds[0].name)
			for _, column := range columns {
				fmt.Fprintf(table, "\t"+column.format, median(rows, column.of))
			}
		}
	}
	fmt.Fprint(table, "\n\n")
	if err := table.Flush(); err != nil {
		return err
	}
	for _, rounds := range subjects {
		if rounds[0].name != floorRun {
			printTotals(out, rounds)
		}
	}
	return nil
}

func printTotals(out io.Writer, rounds []*bench) {
	last := rounds[len(rounds)-1]
	cpu := median(rounds, func(b *bench) float64 {
		return lo.SumBy(b.rows, func(r row) float64 { return lo.Ternary(strings.HasPrefix(r.name, "at rest"), 0, r.ourCPU()) })
	})
	timeouts := lo.SumBy(rounds, func(b *bench) int { return lo.SumBy(b.rows, func(r row) int { return r.requests.timeouts }) })
	fmt.Fprintf(out, "%s: %.1fs of CPU for all the work, and %d requests timed out. Peak memory:", last.name, cpu, timeouts)
	for i, p := range last.peaks {
		fmt.Fprintf(out, " %s %.0f MiB,", p.name, median(rounds, func(b *bench) float64 { return b.peaks[i].resident }))
	}
	summed := func(of func(peak) float64) float64 {
		return median(rounds, func(b *bench) float64 { return lo.SumBy(b.peaks, of) })
	}
	fmt.Fprintf(out, " summed %.0f MiB, of which %.0f are the programs' files\n",
		summed(func(p peak) float64 { return p.resident }), summed(func(p peak) float64 { return p.program }))
	for _, r := range last.rows {
		if last.verbose && r.requests.writes > 0 {
			fmt.Fprintf(out, "\nRequests of %q:\n", r.name)
			for _, kind := range slices.Sorted(maps.Keys(r.requests.byKind)) {
				fmt.Fprintf(out, "%7d %s\n", r.requests.byKind[kind], kind)
			}
		}
	}
}
