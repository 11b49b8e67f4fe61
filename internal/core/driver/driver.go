// Package driver performs the steps that others plan, in the read order, and records their Events.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// A whole handover takes about 20 decisions. A pair that needs many more is contended, and gives up its worker.
const maxDecisions = 64

// ErrContended is returned when a pair keeps changing under its Driver.
var ErrContended = errors.New("the pair keeps changing; trying again later")

// Driver is the only way by which sync and migrate write to a pair.
type Driver struct {
	// Client reads from the cache, and writes.
	Client client.Client
	// Live reads from the API server.
	Live    client.Reader
	Cluster cluster.Source
	// Component is the source of Events.
	Component string

	silences silences
	latency  latency
}

// Decider chooses steps for a Driver.
type Decider interface {
	// Next is asked again after every read and every write.
	Next(context.Context, *pair.Pair) (plan.Step, error)
	// Done is told of each step whose writes have succeeded.
	Done(*pair.Pair, plan.Step)
}

// Observe reads a pair from the cache.
func (d *Driver) Observe(ctx context.Context, kind pair.Kind, name string) (*pair.Pair, error) {
	facts, err := d.Cluster.Load(ctx)
	if err != nil {
		return nil, err
	}
	return pair.Observe(ctx, d.Client, facts, kind, name)
}

// Drive performs steps until the decider stops, and returns the step at which it did.
func (d *Driver) Drive(ctx context.Context, p *pair.Pair, decider Decider) (plan.Step, error) {
	var order safety.ReadOrder
	for range maxDecisions {
		step, err := decider.Next(ctx, p)
		if err = cmp.Or(err, p.Facts.ReadFailure(), step.Validate()); err != nil {
			return step, err
		}
		if len(step.Writes) == 0 {
			d.record(ctx, p, slices.DeleteFunc(step.Events, func(e plan.Event) bool { return !e.Lasting }))
			return step, nil
		}
		if failure := p.Failed[step.Name]; failure != nil {
			return step, fmt.Errorf("%s: %w", step.Name, failure) // The decider knows of no other way.
		}
		if step.AwaitsTrial(p) {
			if err := d.runTrial(ctx, p, step); err != nil {
				return step, fmt.Errorf("%s: %w", step.Name, err)
			}
			order = safety.ReadOrder{}
			continue
		}
		if step.Side != "" && !order.Allows(step.Side, step.Confirm) {
			if err := p.Reread(ctx, d.Live, mapi.Other(step.Side), step.Confirm); err != nil {
				return step, err
			}
			order = safety.SawLive(mapi.Other(step.Side), step.Confirm)
			continue
		}

		err = d.perform(ctx, p, step)
		if err == nil {
			p.Failed = nil
			order, err = d.absorb(ctx, p, step, order)
			decider.Done(p, step)
		} else {
			order, err = d.recover(ctx, p, step, err)
		}
		if err != nil {
			return step, fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return plan.Step{}, ErrContended
}

func (d *Driver) runTrial(ctx context.Context, p *pair.Pair, step plan.Step) error {
	switch err := d.try(ctx, p, step.Trial); {
	case err == nil:
		p.Tried = true
	case plan.Unanswered(err):
		p.Rejection = err
	default:
		_, err = d.recover(ctx, p, step, err)
		return err
	}
	return nil
}

// absorb puts the server's replies into the pair.
func (d *Driver) absorb(ctx context.Context, p *pair.Pair, step plan.Step, order safety.ReadOrder) (safety.ReadOrder, error) {
	ctrl.LoggerFrom(ctx).V(lo.Ternary(step.Side == "", 1, 0)).Info("Performed step", "step", step.Name, "side", step.Side)
	d.record(ctx, p, step.Events)
	if slices.ContainsFunc(step.Writes, func(w plan.Write) bool { return w.After == nil }) {
		return safety.ReadOrder{}, p.ReadSide(ctx, d.Live, step.Side)
	}
	for _, w := range step.Writes {
		switch reflect.TypeOf(w.After) {
		case reflect.TypeOf(p.Kind.New(pair.MAPI)):
			p.MAPI, order = w.After, order.WroteMachineAPI()
		case reflect.TypeOf(p.Kind.New(pair.CAPI)):
			p.CAPI = w.After
		case reflect.TypeOf(p.InfraKind().New()):
			p.Infra = w.After
		default:
			order = safety.ReadOrder{} // A member, which has to be read again.
		}
		if w.Verb == plan.PatchOrReplace {
			order = safety.ReadOrder{} // A replacement has had no precondition.
		}
	}
	return order, nil
}

// recover turns a failure into news about the pair, on which the step is decided again.
func (d *Driver) recover(ctx context.Context, p *pair.Pair, step plan.Step, failure error) (safety.ReadOrder, error) {
	rejected, isRejection := errors.AsType[*plan.RejectedError](failure)
	switch {
	case isRejection:
		p.Rejection = rejected
		return safety.ReadOrder{}, nil
	case errors.Is(failure, errDecideAgain):
	case apierrors.IsConflict(failure), apierrors.IsAlreadyExists(failure), apierrors.IsNotFound(failure):
		ctrl.LoggerFrom(ctx).V(1).Info("Starting again", "step", step.Name, "cause", failure.Error())
	default:
		p.Failed = lo.Assign(p.Failed, map[string]error{step.Name: failure})
		d.ReportRejection(ctx, p, step.Name, failure)
		return safety.ReadOrder{}, nil
	}
	if err := p.ReadSide(ctx, d.Live, pair.MAPI); err != nil {
		return safety.ReadOrder{}, err
	}
	// Reread also decides anew on the set of a Machine without an owner, which depends on its mirror.
	return safety.SawLive(pair.CAPI, 0), p.Reread(ctx, d.Live, pair.CAPI, 0)
}
