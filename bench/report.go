package main

import (
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
)

func (o options) report(out io.Writer, runs []*bench) error {
	fmt.Fprintf(out, "\n%d sets of %d Machines, %d cores. Counts are per Machine; per set for one set; totals at rest.\n", o.sets, o.replicas, runtime.NumCPU())
	if o.clone {
		fmt.Fprintln(out, "The instances are clones of one in moto.")
	}
	floor, _ := lo.Find(runs, func(b *bench) bool { return b.name == floorRun })
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nWORK\tRUN\tTIME\tTO FLOOR\tWRITES\tCONFLICTS\tDRY RUNS\tREADS\tTIMEOUTS\tEC2\tOUR CPU\t"+
		"OTHERS' WRITES\tCAPA'S EC2\tWATCHED KiB\tIN POLICIES\tOTHERS' CPU")
	for _, phase := range runs[0].rows {
		for _, b := range runs {
			if r, measured := b.row(phase.name); measured {
				ratio := "-"
				if bare, measured := floor.row(phase.name); measured {
					ratio = fmt.Sprintf("%.2f", r.time.Seconds()/bare.time.Seconds())
				}
				each := func(count int) float64 { return float64(count) / float64(r.units) }
				ours, others := r.cpu.split()
				fmt.Fprintf(table, "%s\t%s\t%.3fs\t%s\t%.1f\t%.2f\t%.1f\t%.1f\t%d\t%.1f\t%.1fs\t%.1f\t%.1f\t%.0f\t%.1fs\t%.1fs\n", r.name, b.name, r.time.Seconds(), ratio,
					each(r.requests.writes), each(r.requests.conflicts), each(r.requests.dryRuns), each(r.requests.reads), r.requests.timeouts,
					each(int(r.load.ourEC2Calls)), ours.Seconds(), each(max(0, int(r.load.writes)-r.requests.writes+r.requests.leaseWrites)),
					each(int(r.load.capaEC2Calls)), each(int(r.load.watchBytes))/1024, r.load.policySeconds, others.Seconds())
			}
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, b := range lo.Without(runs, floor) {
		b.printTotals(out)
	}
	return nil
}

// row accepts a run that did not take place.
func (b *bench) row(name string) (row, bool) {
	return lo.Find(lo.FromPtr(b).rows, func(r row) bool { return r.name == name })
}

func (b *bench) printTotals(out io.Writer) {
	cpu := lo.SumBy(b.rows, func(r row) time.Duration { return lo.T2(r.cpu.split()).A })
	fmt.Fprintf(out, "\n%s: %.1fs of CPU over all of that. Peak memory:", b.name, cpu.Seconds())
	for _, p := range b.peaks {
		fmt.Fprintf(out, " %s %.0f MiB,", p.name, p.resident)
	}
	fmt.Fprintf(out, " summed %.0f MiB, of which %.0f are the programs' files\n",
		lo.SumBy(b.peaks, func(p peak) float64 { return p.resident }), lo.SumBy(b.peaks, func(p peak) float64 { return p.program }))
	for _, r := range b.rows {
		if b.verbose && r.requests.writes > 0 {
			fmt.Fprintf(out, "\nRequests of %q:\n", r.name)
			for _, kind := range slices.Sorted(maps.Keys(r.requests.byKind)) {
				fmt.Fprintf(out, "%7d %s\n", r.requests.byKind[kind], kind)
			}
		}
	}
}
