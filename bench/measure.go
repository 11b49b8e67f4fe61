package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/sandbox"
)

// Writes that trail a phase are its own, so it ends only after this long without one.
const quiet = 2 * time.Second

// row is what one phase cost. Units is what its counts are divided by.
type row struct {
	name     string
	units    int
	time     time.Duration
	cpu      cpuTimes
	requests requests
	load     load
}

func (b *bench) measure(ctx context.Context, name string, units int, work func(context.Context) error) error {
	fmt.Fprintln(os.Stderr, "Measuring", b.name+":", name)
	if _, err := b.drain(ctx); err != nil {
		return err
	}
	before, err := b.load(ctx)
	if err != nil {
		return err
	}
	cpu, start := b.cpu(), time.Now()
	if err := work(ctx); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	r := row{name: name, units: units, time: time.Since(start)}
	if r.requests, err = b.drain(ctx); err != nil {
		return err
	}
	r.cpu = b.cpu().since(cpu)
	after, err := b.load(ctx)
	r.load = after.since(before)
	b.rows = append(b.rows, r)
	fmt.Fprintf(os.Stderr, "  took %.1fs, %d writes and %.0f EC2 calls by CAPA; CPU: %s\n", r.time.Seconds(), r.requests.writes, r.load.capaEC2Calls, r.cpu)
	return err
}

// drain also waits for the sandbox to be idle. On a large fleet CAPI and CAPA lag by minutes, and sync has yet to copy
// the statuses that they write.
//
// CAPA holds itself to 20 EC2 calls a second, which takes so little CPU that its backlog looks like idleness. A fleet
// of clones does not wait for it: it may be so large that CAPA's next resync begins before the last has ended.
func (b *bench) drain(ctx context.Context) (total requests, err error) {
	total.byKind = map[string]int{}
	idle, calls := b.idleOver(quiet), b.ec2Calls(sandbox.CAPAAccessKey)
	err = wait.PollUntilContextTimeout(ctx, quiet, patience, false, func(context.Context) (bool, error) {
		writesBefore, callsBefore := total.writes, calls
		err := b.audit.read(&total)
		calls = b.ec2Calls(sandbox.CAPAAccessKey)
		return idle() && total.writes == writesBefore && (b.clone || calls == callsBefore), err
	})
	if err != nil {
		return total, fmt.Errorf("waiting for the writes to end: %w: %v", err, total.byKind)
	}
	return total, nil
}

func (b *bench) atRest(ctx context.Context, name string) error {
	if b.rest == 0 {
		return nil
	}
	return b.measure(ctx, name, 1, func(ctx context.Context) error {
		select {
		case <-time.After(b.rest):
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

// oneSetAtATime hands sets over without their members. Its time is the median.
func (b *bench) oneSetAtATime(ctx context.Context, to pair.Side) error {
	var times []time.Duration
	names := b.fleet.names[:min(b.sets, 11)]
	err := b.measure(ctx, "one set to "+string(to), len(names), func(ctx context.Context) error {
		for _, name := range names {
			start := time.Now()
			if err := b.fleet.handOverSet(ctx, name, to); err != nil {
				return err
			}
			times = append(times, time.Since(start))
			// Cluster API goes over the members of a set that it has just been given, which is no part of the next sample.
			if err := b.awaitIdle(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		b.rows[len(b.rows)-1].time = median(times, func(d time.Duration) time.Duration { return d })
	}
	return err
}
