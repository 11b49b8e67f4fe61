package main

import (
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"
)

func (b *bench) report(out io.Writer) error {
	fmt.Fprintf(out, "\n%d sets of %d Machines, %d cores. Counts are per Machine; per set for one set; totals at rest.\n\n", b.sets, b.replicas, runtime.NumCPU())
	if b.clone {
		fmt.Fprint(out, "The instances are clones of one in moto.\n\n")
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tTIME\tFLOOR\tWRITES\tCONFLICTS\tDRY RUNS\tREADS\tEC2 CALLS\tOUR CPU\tOTHERS' CPU")
	var cpu time.Duration
	for _, r := range b.rows {
		each := func(count int) float64 { return float64(count) / float64(r.units) }
		ours, others := r.cpu.split()
		fmt.Fprintf(table, "%s\t%.3fs\t%.3fs\t%.1f\t%.1f\t%.1f\t%.1f\t%.1f\t%.1fs\t%.1fs\n", r.name, r.time.Seconds(), r.floor.Seconds(),
			each(r.requests.writes), each(r.requests.conflicts), each(r.requests.dryRuns), each(r.requests.reads), each(r.ec2Calls), ours.Seconds(), others.Seconds())
		cpu += ours
	}
	if err := table.Flush(); err != nil {
		return err
	}

	fmt.Fprintf(out, "\nCPU over all of that: %.1fs\nPeak memory:", cpu.Seconds())
	var sum float64
	for _, p := range b.Controllers() {
		fmt.Fprintf(out, " %s %.0f MiB,", p.Name, peakMiB(p.PID()))
		sum += peakMiB(p.PID())
	}
	fmt.Fprintf(out, " summed %.0f MiB\n", sum)

	for _, r := range b.rows {
		if b.verbose && r.requests.writes > 0 {
			fmt.Fprintf(out, "\nRequests of %q:\n", r.name)
			for _, kind := range slices.Sorted(maps.Keys(r.requests.byKind)) {
				fmt.Fprintf(out, "%7d %s\n", r.requests.byKind[kind], kind)
			}
		}
	}
	return nil
}
