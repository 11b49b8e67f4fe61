package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

const finalReadTimeout = 30 * time.Second

// Run carries out the plan until it is done or ctx ends, and then reads the cluster afresh for what came of it.
func (r *Rollout) Run(ctx context.Context, out *console.Printer) error {
	display := newProgress(r, out)
	for ctx.Err() == nil {
		if err := r.tendFence(ctx, out); err != nil && !isPassing(err) && ctx.Err() == nil {
			return err
		}
		r.step(ctx, display)
		if r.Count(Unfinished) == 0 && (r.Count(NotStarted) == 0 && !r.soaking() || r.halted()) {
			break
		}
		display.refresh(ctx)
		r.fleet.Await(ctx)
	}
	out.Live()

	switch left := r.Count(Unfinished, NotStarted) > 0 || r.soaking(); {
	case left && errors.Is(ctx.Err(), context.DeadlineExceeded):
		r.Stopped = "Timed out"
	case left && ctx.Err() != nil:
		r.Stopped = "Interrupted"
	case left && len(r.Harm) > 0:
		r.Stopped = "Stopped, because a Machine that had moved came to harm"
	case left:
		r.Stopped = "Stopped at the first failure"
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalReadTimeout)
	defer cancel()
	if err := r.takeStock(ctx); err != nil {
		return fmt.Errorf("cannot confirm the instance ids, nor see which requests stand: %w", err)
	}
	if len(r.InFlight) > 0 {
		return nil
	}
	return r.LiftFence(ctx)
}

func (r *Rollout) tendFence(ctx context.Context, out *console.Printer) error {
	if r.fence == nil {
		return nil
	}
	var pairs []*pair.Pair
	for _, task := range lo.Filter(r.Groups, func(t *Task, _ int) bool { return t.Outcome == Unfinished }) {
		group, err := r.fleet.Group(ctx, task.Kind, task.Name)
		if err != nil {
			return err
		}
		pairs = append(pairs, group.Pairs()...)
	}
	return r.fence.Tend(ctx, out, pairs)
}

// LiftFence ends a forced return, also one that an earlier run began.
func (r *Rollout) LiftFence(ctx context.Context) error {
	if r.fence == nil {
		return nil
	}
	return r.fence.Lift(ctx)
}

// halted lets the groups that are under way finish, so that none is left half moved for another's fault.
func (r *Rollout) halted() bool {
	return len(r.Harm) > 0 || r.Count(Failed) > 0 && !r.options.KeepGoing
}

func (r *Rollout) step(ctx context.Context, display *progress) {
	r.tendWaves(ctx, display)
	for _, task := range r.Groups {
		if task.Outcome == NotStarted && task.Wave == r.current && ctx.Err() == nil && !r.halted() && r.Count(Unfinished) < r.options.MaxParallel {
			task.Outcome = Unfinished
			display.started(task)
		}
		if task.Outcome != Unfinished {
			continue
		}
		var err error
		if r.baseline != nil {
			err = r.baseline.Add(ctx, r.fleet, task.Kind, task.Name)
		}
		if err == nil {
			err = task.advance(ctx, r.fleet)
		}
		switch {
		case err != nil && (isPassing(err) || ctx.Err() != nil):
			task.Detail = err.Error()
		case err != nil:
			task.Outcome, task.Detail = Failed, err.Error()
		}
		if task.Outcome != Unfinished {
			display.ended(task)
		}
	}
}

// isPassing reports whether an error is of the kind that an API server's restart causes.
func isPassing(err error) bool {
	return utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

func (r *Rollout) takeStock(ctx context.Context) error {
	now, err := r.fleet.Read(ctx)
	if err != nil {
		return err
	}
	instances := &fleet.Instances{}
	for _, task := range r.Groups {
		group, err := now.Group(ctx, task.Kind, task.Name)
		if err != nil {
			return err
		}
		instances.Compare(task.before, group.Census())
		for _, p := range group.Pairs() {
			if fleet.HasRequest(p) {
				reason, message := fleet.Answer(p)
				r.InFlight = append(r.InFlight, Request{p.Kind, p.Name, p.State().Requested, reason, message})
			}
		}
	}
	r.Instances = instances
	return r.reviewWaves(ctx, now)
}
