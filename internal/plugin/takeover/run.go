package takeover

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/machine-handover/machine-handover/internal/plugin/console"
)

const (
	pollInterval = 500 * time.Millisecond
	// maxWrites is how often a step is made before whatever undoes it is given the last word.
	maxWrites = 5
)

// Run makes passes until one finds nothing left to do, so it also sees what an operator has put back meanwhile.
func (j *Job) Run(ctx context.Context, out *console.Printer) error {
	r := &run{Job: j, out: out, made: map[string]int{}}
	for _, step := range j.first {
		if err := r.write(ctx, step); err != nil {
			return err
		}
	}
	for {
		if finished, err := r.pass(ctx); finished || err != nil {
			return err
		}
	}
}

type run struct {
	*Job
	out  *console.Printer
	made map[string]int
	// waiting is the wait under way, and shown is what was last said of it.
	waiting, shown string
	since          time.Time
}

// pass performs the steps of one Survey, as far as that Survey can be trusted: up to a conflict, or a wait.
func (r *run) pass(ctx context.Context) (finished bool, err error) {
	s, err := Look(ctx, r.connection)
	if err != nil {
		return false, err
	}
	steps, err := r.steps(ctx, s, false)
	if err != nil {
		return false, err
	}
	written := false
	for _, step := range steps {
		switch {
		case step.isWait && written:
			return false, nil
		case len(step.unmet) > 0:
			return false, r.wait(ctx, step)
		case step.write == nil:
			continue
		}
		if err := r.write(ctx, step); apierrors.IsConflict(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		written = true
	}
	return !written, nil
}

func (r *run) write(ctx context.Context, step Step) error {
	if r.made[step.String()] == maxWrites {
		return fmt.Errorf("%s: something keeps undoing this; oc get --show-managed-fields -o yaml names who writes to it", step)
	}
	if err := step.write(ctx, r.connection.Client); err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	r.made[step.String()]++
	r.waiting = ""
	r.out.Printf("%s %s", console.Good.Of("done"), step)
	return nil
}

func (r *run) wait(ctx context.Context, step Step) error {
	if r.waiting != step.String() {
		r.waiting, r.since = step.String(), time.Now()
	}
	line := fmt.Sprintf("waiting for %s %s: %s", step.Object, step.Change, strings.Join(step.unmet, ", "))
	if timeout := r.options.Timeout; timeout > 0 && time.Since(r.since) > timeout {
		return fmt.Errorf("gave up after %s %s", timeout.Round(time.Second), line)
	}
	if line != r.shown {
		r.shown = line
		r.out.Printf("%s", line)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollInterval):
		return nil
	}
}
