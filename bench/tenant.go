package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// tenancy is a sandbox whose controllers reach the API server through a proxy.
type tenancy struct {
	*fleet
	wire *proxy.Proxy
}

func (o options) measureTenancy(ctx context.Context) error {
	t := tenancy{wire: proxy.New(func(proxy.Request) {})}
	defer t.wire.Close()
	s, err := sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(o.dir, "tenant"), Progress: os.Stderr, Prepare: func(_ *sandbox.Sandbox, p *sandbox.Process) (err error) {
		p.Config, err = t.wire.Listen(p.Name, p.Config)
		return err
	}})
	if err != nil {
		return err
	}
	defer s.Stop()
	if t.fleet, err = newFleet(ctx, s, 2); err != nil {
		return err
	}
	if err := cmp.Or(t.addControlPlane(ctx), t.launch(ctx, 10), t.awaitInStep(ctx, mapiSide)); err != nil {
		return err
	}
	for _, measure := range []func(context.Context) error{t.slowAPIServer, t.stalledSets, t.rateLimit} {
		if err := measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

func until(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done(), nil })
}

// slowAPIServer has a deadline that no handover could meet at that latency.
func (t tenancy) slowAPIServer(ctx context.Context) error {
	const latency, deadline = time.Second, 4 * time.Second
	if err := t.sandbox.Migrate.Restart(ctx, "--handover-deadline="+deadline.String()); err != nil {
		return err
	}
	speedUp := t.wire.Inject(func(_ proxy.Request, forward func() proxy.Reply) proxy.Reply {
		time.Sleep(latency)
		return forward()
	})
	start := time.Now()
	err := t.handOver(ctx)
	took, events := time.Since(start), &corev1.EventList{}
	speedUp()
	if err := cmp.Or(err, t.sandbox.Client.List(ctx, events, client.MatchingFields{"reason": "HandoverRolledBack"})); err != nil {
		return err
	}
	fmt.Printf("With %s added to each request and a deadline of %s, %d sets of %d moved in %.0fs, and %d handovers were rolled back.\n",
		latency, deadline, len(t.names), t.replicas, took.Seconds(), len(events.Items))
	return t.sandbox.Migrate.Restart(ctx)
}

// stalledSets never get their pause acknowledged.
func (t tenancy) stalledSets(ctx context.Context) error {
	const stalled = 50
	names := append(lo.Times(stalled, func(i int) string { return fmt.Sprint("stalled-", i) }), "alone", "behind")
	for _, name := range names {
		if err := t.sandbox.Client.Create(ctx, t.sandbox.WorkerSet(name, 0)); err != nil {
			return err
		}
	}
	t.names, t.replicas = append(t.names, names...), 0
	if err := cmp.Or(
		t.await(ctx, pair.MachineSet, mapiSide, func(set client.Object) bool { return inStep(set, mapi.StateOf(set).Requested) }),
		t.await(ctx, pair.MachineSet, capiSide, func(set client.Object) bool { return safety.PauseAcknowledged(set) == safety.Marked(set) }),
	); err != nil {
		return err
	}
	defer t.wire.Inject(func(r proxy.Request, forward func() proxy.Reply) proxy.Reply {
		if r.Actor == "mapi-machine" && r.IsWrite() && strings.HasPrefix(r.Name, "stalled-") {
			return proxy.Failed
		}
		return forward()
	})()
	timed := func(name string) (time.Duration, error) {
		start := time.Now()
		err := t.handOverSet(ctx, name, capiSide)
		return time.Since(start), err
	}
	alone, err := timed("alone")
	for _, name := range names[:stalled] {
		err = cmp.Or(err, t.request(ctx, pair.MachineSet, name, capiSide))
	}
	behind, behindErr := timed("behind")
	if err := cmp.Or(err, behindErr); err != nil {
		return err
	}
	fmt.Printf("A set moved in %.1fs alone, and in %.1fs when requested just after %d that stall.\n", alone.Seconds(), behind.Seconds(), stalled)
	return nil
}

// rateLimit scales one set up, and halfway through another down.
func (t tenancy) rateLimit(ctx context.Context) error {
	const machines, size, refill = 300, 5, 2.0
	ec2, shrinking := t.sandbox.EC2, t.sandbox.WorkerSet("shrinking", 10)
	running := func(prefix string, n int) func() bool { return func() bool { return len(ec2.Running(prefix)) == n } }
	if err := cmp.Or(t.sandbox.Sync.Stop(ctx), t.sandbox.Migrate.Stop(ctx), t.sandbox.Client.Create(ctx, shrinking)); err != nil {
		return err
	}
	if err := until(ctx, running(shrinking.Name, 10)); err != nil {
		return err
	}
	_, refused := ec2.Limit(ec2proxy.Selector{Action: "RunInstances"}, size, refill)
	start := time.Now()
	if err := t.sandbox.Client.Create(ctx, t.sandbox.WorkerSet("growing", machines)); err != nil {
		return err
	}
	err := until(ctx, func() bool { return len(ec2.Running("growing")) >= machines/2 })
	shrunk := time.Now()
	if err := cmp.Or(err, t.sandbox.Client.Patch(ctx, shrinking, mergePatch(`{"spec":{"replicas":0}}`))); err != nil {
		return err
	}
	err = until(ctx, running(shrinking.Name, 0))
	terminating := time.Since(shrunk)
	if err := cmp.Or(err, until(ctx, running("growing", machines))); err != nil {
		return err
	}
	took, least := time.Since(start).Seconds(), (machines-size)/refill
	fmt.Printf("Behind a bucket of %d that refills at %g a second, %d Machines launched in %.0fs, %.2f times the bucket's own. "+
		"%d calls were throttled (%.1f%%). Ten terminations in their midst took %.1fs.\n",
		size, refill, machines, took, took/least, refused.Load(), 100*float64(refused.Load())/float64(machines+refused.Load()), terminating.Seconds())
	return nil
}
