package faults

import (
	"context"
	"errors"
	"regexp"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/sandbox"
)

// controller is one of our three, across the processes that play it in turn.
type controller struct {
	name string
	// template is never started. Each start makes a replica of it, which has an identity of its own.
	template *sandbox.Process
	*sandbox.Process
}

// behindProxy turns leader election off. A successor then starts at once, and a predecessor that wakes up is not made
// to exit, which is harder on the product than a real deployment.
func behindProxy(p *sandbox.Process, flags ...string) *controller {
	GinkgoHelper()
	var err error
	p.Config, err = wire.Listen(p.Name, p.Config)
	Expect(err).NotTo(HaveOccurred())
	// Each held request ties up a worker.
	p.Args = append(append(p.Args, "--leader-elect=false", "--concurrency=100"), flags...)
	return &controller{name: p.Name, template: p}
}

// start starts a successor, and leaves the present process as it is.
func (c *controller) start(ctx context.Context, flags ...string) error {
	c.Process = c.template.Replica()
	return c.Start(ctx, flags...)
}

// replace kills the present process and starts a successor.
func (c *controller) replace(ctx context.Context, flags ...string) error {
	c.Kill()
	return c.start(ctx, flags...)
}

// mayRace reports whether the design lets two of this controller run at once.
func (c *controller) mayRace() bool { return c != mapiMachine }

var panicIn = regexp.MustCompile(`(?m)^panic: .*|.*Observed a panic.*`).FindString

// inParallel calls f for all items at once, and returns every error.
func inParallel[T any](items []T, f func(T) error) error { return inLanes(len(items), items, f) }

// inLanes is inParallel for a number of items at a time.
func inLanes[T any](lanes int, items []T, f func(T) error) error {
	errs, busy := make([]error, len(items)), make(chan struct{}, lanes)
	var running sync.WaitGroup
	for i, item := range items {
		busy <- struct{}{}
		running.Go(func() {
			defer func() { <-busy }()
			errs[i] = f(item)
		})
	}
	running.Wait()
	return errors.Join(errs...)
}
