// Command demo hands a MachineSet to Cluster API and back in a sandbox, with the commands that an admin would use.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/pkg/lease"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

const (
	set          = "workers"
	mapiSet      = "machinesets.machine.openshift.io/" + set
	capiSet      = "machinesets.cluster.x-k8s.io/" + set
	mapiMachines = "machines.machine.openshift.io"
)

func main() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx); err != nil {
		if ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "The demo failed:", err)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	fmt.Printf("Starting a local cluster with the CRDs and the real Cluster API of OpenShift %s, and moto in place of AWS.\n", sandbox.ChosenRelease())
	sb, err := sandbox.Start(ctx, sandbox.Options{Dir: ".sandbox/demo-cluster", Progress: os.Stdout})
	if err != nil {
		return err
	}
	defer sb.Stop()
	d := &demo{sb: sb}
	for _, act := range []func(context.Context) error{d.launch, d.handOver, d.scale, d.handBack, d.compare} {
		if err := act(ctx); err != nil {
			return fmt.Errorf("%w (the logs are in %s)", err, sb.Dir)
		}
	}
	return nil
}

type demo struct {
	sb *sandbox.Sandbox
	// The Machines, each with its providerID, at the start and after scaling.
	first, scaled []string
}

func (d *demo) launch(ctx context.Context) (err error) {
	say("Machine API launches a set of three Machines.")
	workers := d.sb.WorkerSet(set, 3, func(config *mapiv1.AWSMachineProviderConfig) {
		config.MetadataServiceOptions.Authentication = mapiv1.MetadataServiceAuthenticationRequired
	})
	if err := d.sb.Client.Create(ctx, workers); err != nil {
		return err
	}
	if d.first, err = d.awaitReady(ctx, 3); err != nil {
		return err
	}
	if err := d.show(ctx, "get", mapiMachines); err != nil {
		return err
	}
	say("Can it move to Cluster API?")
	return d.show(ctx, "handover", "check")
}

func (d *demo) handOver(ctx context.Context) error {
	say("Hand the set and its Machines over. So that the Lease can be seen, mapi-machine is frozen for a moment.")
	d.sb.MAPIMachine.Freeze()
	migrate := d.announce(ctx, "handover", "migrate", set, "--to", "ClusterAPI", "--yes")
	var progress strings.Builder
	migrate.Stdout, migrate.Stderr = &progress, &progress
	if err := migrate.Start(); err != nil {
		return err
	}
	err := d.showLease(ctx)
	d.sb.MAPIMachine.Thaw()
	say("mapi-machine wakes and acknowledges. The command above has printed:")
	err = errors.Join(err, migrate.Wait())
	fmt.Print(progress.String())
	return err
}

func (d *demo) showLease(ctx context.Context) error {
	const name = "machineset-" + set
	if err := d.await(ctx, "the Lease", func(step string) bool { return step != "" },
		"get", "leases", name, "--ignore-not-found", "-o", `jsonpath={.metadata.labels.machine-handover\.io/step}`); err != nil {
		return err
	}
	return d.show(ctx, "get", "leases", name, "-L", lease.StepLabel)
}

func (d *demo) scale(ctx context.Context) (err error) {
	say("Cluster API is in charge. Scale the set there; the Machine API mirror follows.")
	if err := d.show(ctx, "scale", "-n", sandbox.CAPINamespace, capiSet, "--replicas=4"); err != nil {
		return err
	}
	if d.scaled, err = d.awaitReady(ctx, 4); err != nil {
		return err
	}
	return d.show(ctx, "handover", "status", set)
}

func (d *demo) handBack(ctx context.Context) error {
	say("Hand everything back, with the Machine that Cluster API launched.")
	if err := d.show(ctx, "handover", "migrate", set, "--to", "MachineAPI", "--yes"); err != nil {
		return err
	}
	return d.show(ctx, "handover", "status")
}

func (d *demo) compare(ctx context.Context) error {
	now, err := d.awaitReady(ctx, 4)
	if err != nil {
		return err
	}
	say("The Machines and their instances:")
	kept := 0
	for _, machine := range now {
		since := "since Cluster API launched it"
		if slices.Contains(d.first, machine) {
			since, kept = "since the start", kept+1
		}
		fmt.Println(machine, "", since)
	}
	launches := len(d.sb.EC2.Instances(set))
	terminations := len(d.sb.EC2.Calls(ec2proxy.Selector{Action: "TerminateInstances"}))
	if kept != len(d.first) || !slices.Equal(now, d.scaled) || launches != len(now) || terminations > 0 {
		return fmt.Errorf("instances changed: there were %q, and EC2 saw %d launches and %d terminations", d.scaled, launches, terminations)
	}
	say(fmt.Sprintf("No instance id changed. EC2 saw %d launches and %d terminations. To try it yourself, run make sandbox.", launches, terminations))
	return nil
}
