package faults

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
)

// round is a trial for each of many points, each held at its own write, so that one fault of a process serves them all.
type round struct {
	trials []*trial
	// release lets the held writes go, and held counts those that have not been answered.
	release func()
	held    sync.WaitGroup
}

// newRound prepares the subjects. Once a write is released, then decides what becomes of it.
func newRound(ctx context.Context, points []point, onArrival func(*trial) error, then trap) (*round, error) {
	released := make(chan struct{})
	r := &round{release: sync.OnceFunc(func() { close(released) })}
	DeferCleanup(r.release)
	hold := func(t *trial, forward func() proxy.Reply) proxy.Reply {
		if t.spring(func() error { r.held.Add(1); return onArrival(t) }) {
			defer r.held.Done()
		}
		<-released
		return then(t, forward)
	}
	var mu sync.Mutex
	return r, inLanes(lanes, points, func(at point) error {
		t, err := newTrial(ctx, at, hold)
		mu.Lock()
		defer mu.Unlock()
		r.trials = append(r.trials, t)
		return err
	})
}

// each does something to all trials.
func (r *round) each(do func(*trial) error) error {
	return inLanes(lanes, r.trials, func(t *trial) error { return blame(t.point, do(t)) })
}

// hold returns with each trial's write held, and with the traps out of the way of a successor.
func (r *round) hold(stop func()) error {
	err := r.each((*trial).begin)
	stop()
	for _, t := range r.trials {
		t.disarm()
	}
	return err
}

func (r *round) finish() error {
	r.release()
	r.held.Wait()
	return r.each((*trial).end)
}

func unwatched(*trial) error                                   { return nil }
func deliver(_ *trial, forward func() proxy.Reply) proxy.Reply { return forward() }
func discard(*trial, func() proxy.Reply) proxy.Reply           { return proxy.Lost }

func crash(ctx context.Context, c *controller, points []point) ([]*trial, error) {
	r, err := newRound(ctx, points, unwatched, discard)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(r.hold(c.Kill), c.start(ctx)); err != nil {
		return nil, err
	}
	return r.trials, r.finish()
}

// outlast freezes a controller with its writes on their way. A successor finishes each handover and also hands the pair
// back, so that the writes arrive where they would do most harm. Then the frozen process wakes, and carries on.
func outlast(ctx context.Context, c *controller, points []point) ([]*trial, error) {
	r, err := newRound(ctx, points, unwatched, deliver)
	if err != nil {
		return nil, err
	}
	old := c.Process
	defer old.Kill()
	if err := errors.Join(r.hold(old.Freeze), c.start(ctx)); err != nil {
		return nil, err
	}
	if err := r.each(func(t *trial) error { return errors.Join(t.settle(ctx), t.handOver(ctx, t.source)) }); err != nil {
		return nil, err
	}
	r.release()
	r.held.Wait()
	if c.mayRace() {
		old.Thaw()
	}
	letReact(ctx)
	return r.trials, r.finish()
}

// editBehindLag shows sync an edit of the target, and keeps from its cache the request that makes the edit stand.
func editBehindLag(ctx context.Context, points []point) ([]*trial, error) {
	r, err := newRound(ctx, points, editTarget, deliver)
	if err != nil {
		return nil, err
	}
	catchUp := wire.Lag(func(r proxy.Request) bool {
		return r.Actor == syncer.name && strings.HasSuffix(r.Resource, ".machine.openshift.io")
	})
	defer catchUp()
	if err := r.hold(func() { letReact(ctx) }); err != nil {
		return nil, err
	}
	r.release()
	letReact(ctx)
	catchUp()
	return r.trials, r.finish()
}

// letReact gives the controllers the chance to do harm. It waits for a lull in their writes, other than to Leases.
func letReact(ctx context.Context) {
	awaitQuiet(ctx, time.Second, func(w history.Write) bool { return !strings.Contains(w.Request, leases) })
}
