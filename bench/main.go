// Command bench measures what a fleet costs to launch, mirror, hand over and leave alone, in a sandbox.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/machine-handover/machine-handover/sandbox"
)

// With more instances than this, moto's time swamps everything else.
const mostInMoto = 500

type options struct {
	sets, replicas, rounds int
	rest                   time.Duration
	verbose, clone         bool
	dir, earlier           string
	floor, tenant          bool
	profile                bool
}

func main() {
	var o options
	flag.IntVar(&o.sets, "sets", 20, "Number of MachineSets.")
	flag.IntVar(&o.replicas, "replicas", 10, "Machines in each.")
	flag.IntVar(&o.rounds, "rounds", 3, "How often each run is made. They take turns, and the report has the medians.")
	flag.DurationVar(&o.rest, "rest", 65*time.Second, "How long to watch the fleet at rest, in the first run. The default covers mapi-machine's look at EC2.")
	flag.BoolVar(&o.clone, "clone", false, fmt.Sprintf("Clone one instance, in place of launching each in moto. Implied above %d Machines.", mostInMoto))
	flag.BoolVar(&o.verbose, "v", false, "Break the requests down by process and resource.")
	flag.BoolVar(&o.floor, "floor", true, "Also run a bare script in place of sync and migrate.")
	flag.StringVar(&o.earlier, "earlier", "", "Also run the controllers in these directories, which commas separate.")
	flag.BoolVar(&o.tenant, "tenant", false, "Measure, instead, how the controllers do under EC2's rate limit, stalled sets and a slow API server.")
	flag.BoolVar(&o.profile, "profile", false, "Save a CPU profile of each controller's part in the fleet's handover, beside the logs.")
	flag.StringVar(&o.dir, "dir", ".sandbox/bench", "Directory for the logs.")
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	if err := o.run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintf(os.Stderr, "bench: %v (logs are in %s)\n", err, o.dir)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) (err error) {
	if o.sets < 2 || o.replicas < 1 || o.rounds < 1 {
		return errors.New("-sets must be 2 or more, and -replicas and -rounds 1 or more")
	}
	if o.dir, err = filepath.Abs(o.dir); err != nil {
		return err
	}
	if o.tenant {
		return o.measureTenancy(ctx)
	}
	o.clone = o.clone || o.sets*o.replicas > mostInMoto
	subjects := []bench{{name: "now"}}
	for dir := range strings.FieldsFuncSeq(o.earlier, func(r rune) bool { return r == ',' }) {
		subjects = append(subjects, bench{name: filepath.Base(dir), programs: dir})
	}
	if o.floor {
		subjects = append(subjects, bench{name: floorRun})
	}
	var runs []*bench
	for range o.rounds {
		for _, b := range subjects {
			b.options, o.rest = o, 0
			if err := b.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", b.name, err)
			}
			runs = append(runs, &b)
		}
	}
	return o.report(os.Stdout, runs)
}

// floorRun has a bare script where the others have sync and migrate.
const floorRun = "floor"

// bench is one run, in a sandbox of its own.
type bench struct {
	options
	// programs is the directory of the controllers, if that is not bin/.
	name, programs string

	*sandbox.Sandbox
	fleet     *fleet
	audit     *auditLog
	profilers map[string]string
	rows      []row
	peaks     []peak
}

func (b *bench) run(ctx context.Context) (err error) {
	b.Sandbox, err = sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(b.dir, b.name), Progress: os.Stderr, WithoutControllers: true, Prepare: b.prepare})
	if err != nil {
		return err
	}
	defer b.Stop()
	if b.clone {
		b.EC2.CloneInstances()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.audit = &auditLog{path: b.AuditLog()}
	if b.fleet, err = newFleet(ctx, b.Sandbox, b.replicas); err != nil {
		return err
	}
	for _, phase := range lo.Ternary(b.name == floorRun, b.barePhases, b.phases)(ctx) {
		if err := phase(); err != nil {
			return err
		}
	}
	b.peaks = lo.Map(b.Controllers(), func(p *sandbox.Process, _ int) peak { return peakOf(p) })
	return b.fleet.checkInstances()
}

func (b *bench) prepare(_ *sandbox.Sandbox, p *sandbox.Process) (err error) {
	if b.programs != "" {
		p.Path, err = filepath.Abs(filepath.Join(b.programs, p.Name))
	} else if b.profile {
		err = b.addProfiler(p)
	}
	return err
}

// The phases that the floor has too.
const (
	firstMirror = "first mirror"
	wholeFleet  = "hand over the fleet"
)

// phases launches half the fleet before sync starts, so that there is a first mirror to measure, and half after.
func (b *bench) phases(ctx context.Context) []func() error {
	early, late := b.sets/2, b.sets-b.sets/2
	return []func() error{
		func() error { return b.MAPIMachine.Start(ctx) },
		func() error { return errors.Join(b.fleet.addControlPlane(ctx), b.fleet.launch(ctx, early)) },
		func() error { return b.Migrate.Start(ctx) },
		func() error {
			return b.measure(ctx, firstMirror, early*b.replicas, func(ctx context.Context) error {
				return errors.Join(b.Sync.Launch(ctx), b.fleet.awaitInStep(ctx, mapiSide))
			})
		},
		func() error {
			return b.measure(ctx, "launch, sync on", late*b.replicas, func(ctx context.Context) error { return b.fleet.launch(ctx, late) })
		},
		func() error { return b.atRest(ctx, "at rest under MachineAPI") },
		func() error { return b.oneSetAtATime(ctx, capiSide) },
		func() error { return b.oneSetAtATime(ctx, mapiSide) },
		func() error { return b.measure(ctx, wholeFleet, b.sets*b.replicas, b.profiled(b.fleet.handOver)) },
		func() error { return b.atRest(ctx, "at rest under ClusterAPI") },
	}
}

func (b *bench) barePhases(ctx context.Context) []func() error {
	early, script := b.sets/2, &script{fleet: b.fleet}
	b.fleet.afterRequest = script.handOver
	launch := func(sets int) error {
		return errors.Join(b.MAPIMachine.Start(ctx), b.fleet.launch(ctx, sets), b.awaitIdle(ctx), b.MAPIMachine.Stop(ctx))
	}
	return []func() error{
		func() error { return errors.Join(launch(early), script.prepare(ctx)) },
		func() error { return b.measure(ctx, firstMirror, early*b.replicas, script.mirror) },
		func() error { return errors.Join(launch(b.sets-early), script.mirror(ctx)) },
		func() error { return b.oneSetAtATime(ctx, capiSide) },
		func() error { return b.oneSetAtATime(ctx, mapiSide) },
		func() error { return b.measure(ctx, wholeFleet, b.sets*b.replicas, b.fleet.handOver) },
	}
}
