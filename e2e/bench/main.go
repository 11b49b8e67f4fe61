// Command bench measures what a fleet costs to launch, mirror, hand over and leave alone, in a sandbox.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/machine-handover/machine-handover/e2e/sandbox"
)

// With more instances than this, moto's time swamps everything else.
const mostInMoto = 500

func main() {
	var b bench
	flag.IntVar(&b.sets, "sets", 20, "Number of MachineSets.")
	flag.IntVar(&b.replicas, "replicas", 10, "Machines in each.")
	flag.DurationVar(&b.rest, "rest", 65*time.Second, "How long to watch the fleet at rest. The default covers mapi-machine's look at EC2.")
	flag.BoolVar(&b.clone, "clone", false, fmt.Sprintf("Clone one instance, in place of launching each in moto. Implied above %d Machines.", mostInMoto))
	flag.BoolVar(&b.verbose, "v", false, "Break the requests down by process and resource.")
	dir := flag.String("dir", ".sandbox/bench", "Directory for the logs.")
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	if err := b.run(ctrl.SetupSignalHandler(), *dir); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type bench struct {
	sets, replicas int
	rest           time.Duration
	verbose, clone bool

	*sandbox.Sandbox
	fleet *fleet
	audit *auditLog
	rows  []row
}

func (b *bench) run(ctx context.Context, dir string) (err error) {
	if b.sets < 1 || b.replicas < 1 {
		return errors.New("-sets and -replicas must be 1 or more")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	b.Sandbox, err = sandbox.Start(ctx, sandbox.Options{Dir: dir, Progress: os.Stderr, WithoutControllers: true})
	if err != nil {
		return err
	}
	defer b.Stop()
	if b.clone = b.clone || b.sets*b.replicas > mostInMoto; b.clone {
		b.EC2.CloneInstances()
	}
	b.audit = &auditLog{path: b.AuditLog()}
	if b.fleet, err = newFleet(ctx, b.Sandbox, b.sets, b.replicas); err != nil {
		return err
	}
	if err = b.phases(ctx); err != nil {
		return fmt.Errorf("%w (logs are in %s)", err, dir)
	}
	return b.report(os.Stdout)
}

func (b *bench) phases(ctx context.Context) error {
	machines, samples := b.sets*b.replicas, min(b.sets, 11)
	for _, phase := range []func() error{
		func() error { return b.MAPIMachine.Start(ctx) },
		func() error { return b.fleet.addControlPlane(ctx) },
		func() error { return b.measure(ctx, "launch to Running, sync off", machines, b.fleet.launch) },
		func() error { return b.Migrate.Start(ctx) },
		func() error {
			return b.measure(ctx, "first mirror, from sync's start", machines, func(ctx context.Context) error {
				return errors.Join(b.Sync.Launch(ctx), b.fleet.awaitInStep(ctx, mapiSide))
			})
		},
		func() error { return b.atRest(ctx, "at rest under MachineAPI") },
		func() error { return b.oneSetAtATime(ctx, samples) },
		func() error { return b.measure(ctx, "hand over every set and Machine", machines, b.fleet.handOver) },
		func() error { return b.atRest(ctx, "at rest under ClusterAPI") },
		func() error { return b.fleet.checkInstances() },
	} {
		if err := phase(); err != nil {
			return err
		}
	}
	return nil
}
