package pair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
)

// A whole handover takes about 20 decisions. A pair that needs many more is contended, and gives up its worker.
const maxDecisions = 64

// ErrContended is returned when a pair keeps changing under its Driver.
var ErrContended = errors.New("the pair keeps changing; trying again later")

// Driver performs steps. It is the one place that keeps the read order: to write to one side, read that side, then
// read the other live, decide, and write with the first read's resourceVersion as a precondition.
type Driver struct {
	// Client reads from the cache, and writes.
	Client client.Client
	// Live reads from the API server.
	Live    client.Reader
	Cluster cluster.Source
	// Component is the source of Events.
	Component string

	recent recentWrites
}

// Decider chooses steps for a Driver.
type Decider interface {
	// Next is asked again after every read and every write.
	Next(context.Context, *Pair) (Step, error)
	// Done is told of each step whose writes have succeeded.
	Done(*Pair, Step)
}

// Observe reads a pair from the cache, except for objects of which the cache has yet to see this Driver's last write.
func (d *Driver) Observe(ctx context.Context, kind Kind, name string) (*Pair, error) {
	facts, err := d.Cluster.Load(ctx)
	if err != nil {
		return nil, err
	}
	return Observe(ctx, caughtUpReader{d.Client, d.Live, &d.recent}, facts, kind, name)
}

// Drive performs steps until the decider stops, and returns the step at which it did.
func (d *Driver) Drive(ctx context.Context, p *Pair, decider Decider) (Step, error) {
	var live confirmation
	for range maxDecisions {
		step, err := decider.Next(ctx, p)
		if err = cmp.Or(err, p.Facts.ReadFailure(), step.validate()); err != nil {
			return step, err
		}
		if len(step.Writes) == 0 {
			d.record(ctx, p, slices.DeleteFunc(step.Events, func(e Event) bool { return !e.Lasting }))
			return step, nil
		}
		if p.AwaitsTrial(step) {
			if err := d.runTrial(ctx, p, step); err != nil {
				return step, fmt.Errorf("%s: %w", step.Name, err)
			}
			live = confirmation{}
			continue
		}
		if !live.covers(step) {
			if live, err = d.confirm(ctx, p, step); err != nil {
				return step, err
			}
			continue
		}

		err = d.perform(ctx, p, step)
		if err == nil {
			live, err = d.absorb(ctx, p, step)
			decider.Done(p, step)
		} else {
			live, err = d.recover(ctx, p, step, err)
		}
		if err != nil {
			return step, fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return Step{}, ErrContended
}

// AwaitsTrial reports whether the Driver's next move for the step is its Trial, which writes nothing.
func (p *Pair) AwaitsTrial(step Step) bool { return len(step.Trial) > 0 && !p.Tried }

func (d *Driver) runTrial(ctx context.Context, p *Pair, step Step) error {
	switch err := d.try(ctx, p, step.Trial); {
	case err == nil:
		p.Tried = true
	case Unanswered(err):
		p.Rejection = err
	default:
		_, err = d.recover(ctx, p, step, err)
		return err
	}
	return nil
}

// confirmation is what has been read live since the side that may now be written was read.
type confirmation struct {
	writable Side
	reads    Reads
}

func (c confirmation) covers(step Step) bool {
	return step.Side == "" || step.Side == c.writable && step.Confirm&^c.reads == 0
}

func (d *Driver) confirm(ctx context.Context, p *Pair, step Step) (confirmation, error) {
	if err := p.readSide(ctx, d.Live, mapi.Other(step.Side)); err != nil {
		return confirmation{}, err
	}
	var errs []error
	if step.Confirm&OwningSet != 0 || !p.hasOwningSet() || p.Set == nil || p.Set.Name != p.SetName() {
		errs = append(errs, p.readSet(ctx, d.Live))
	}
	if step.Confirm&SelectedMembers != 0 {
		errs = append(errs, p.ReadMembers(ctx, d.Live))
	}
	if step.Confirm&OwnedMembers != 0 {
		errs = append(errs, p.readOwnedMembers(ctx, d.Live))
	}
	if step.Confirm&Surroundings != 0 {
		errs = append(errs, p.readSurroundings(ctx, d.Live))
	}
	return confirmation{step.Side, step.Confirm}, errors.Join(errs...)
}

// absorb puts the server's replies into the pair.
func (d *Driver) absorb(ctx context.Context, p *Pair, step Step) (confirmation, error) {
	ctrl.LoggerFrom(ctx).V(verbosity(step)).Info("Performed step", "step", step.Name, "side", step.Side)
	d.record(ctx, p, step.Events)
	if slices.ContainsFunc(step.Writes, func(w Write) bool { return w.After == nil }) {
		return confirmation{}, p.readSide(ctx, d.Live, step.Side)
	}
	var live confirmation
	for _, w := range step.Writes {
		switch reflect.TypeOf(w.After) {
		case reflect.TypeOf(p.Kind.New(MAPI)):
			p.MAPI = w.After
			live.writable = CAPI // The reply is a live read of the whole side.
		case reflect.TypeOf(p.Kind.New(CAPI)):
			p.CAPI = w.After
		case reflect.TypeOf(p.Kind.NewInfra()):
			p.Infra = w.After
		}
	}
	return live, nil
}

func verbosity(step Step) int {
	if step.Side == "" {
		return 1
	}
	return 0
}

// recover turns the failures that are news about the pair into a fresh observation.
func (d *Driver) recover(ctx context.Context, p *Pair, step Step, failure error) (confirmation, error) {
	rejected, isRejection := errors.AsType[*RejectedError](failure)
	switch {
	case isRejection:
		p.Rejection = rejected
		return confirmation{}, nil
	case errors.Is(failure, errDecideAgain):
	case apierrors.IsConflict(failure), apierrors.IsAlreadyExists(failure), apierrors.IsNotFound(failure):
		ctrl.LoggerFrom(ctx).V(1).Info("Starting again", "step", step.Name, "cause", failure.Error())
	default:
		return confirmation{}, failure
	}
	for _, side := range Sides {
		if err := p.readSide(ctx, d.Live, side); err != nil {
			return confirmation{}, err
		}
	}
	return confirmation{writable: MAPI}, nil
}
