package driver

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// errDecideAgain says that the pair has learned something that changes the step: an apparent edit is the server's
// default, or a template's name is taken.
var errDecideAgain = errors.New("the step must be decided again")

func (d *Driver) perform(ctx context.Context, p *pair.Pair, step plan.Step) error {
	// A loss is reported before its write, so first make sure that the write would go through.
	if slices.ContainsFunc(step.Writes, func(w plan.Write) bool { return len(w.Losses) > 0 }) {
		if err := d.try(ctx, p, step.Writes); err != nil {
			return err
		}
	}
	for _, w := range step.Writes {
		for _, loss := range w.Losses {
			if err := d.createEvent(ctx, subjectOf(p), plan.EventOf(p, step.Side, loss)); err != nil {
				return fmt.Errorf("reporting a lost edit to %s: %w", loss.Path, err)
			}
		}
		sent := time.Now()
		if err := d.write(ctx, d.Client, p, w); err != nil {
			return err
		}
		d.latency.note(time.Since(sent))
	}
	return nil
}

// try makes writes as dry runs, and learns from the replies which undone values the server would put back.
func (d *Driver) try(ctx context.Context, p *pair.Pair, writes []plan.Write) error {
	var template client.Object
	for _, w := range writes {
		if w.After == nil {
			continue
		}
		w.After = pair.Copy(w.After)
		if err := d.write(ctx, dryRunClient{client.NewDryRunClient(d.Client)}, p, w); err != nil && (!w.MayGoUnanswered || !plan.Unanswered(err)) {
			return err
		}
		if w.Verb == plan.Ensure {
			template = w.After
		} else if err := learnDefaults(p, w, template); err != nil {
			return err
		}
	}
	return nil
}

func learnDefaults(p *pair.Pair, tried plan.Write, template client.Object) error {
	if len(tried.Losses) == 0 {
		return nil
	}
	stored, err := p.Fields(tried.After, template)
	if err != nil {
		return err
	}
	for _, loss := range tried.Losses {
		if !loss.Conflict && loss.Lost != "" && stored[loss.Path] == loss.Lost {
			if p.Defaulted == nil {
				p.Defaulted = merge.Fields{}
			}
			p.Defaulted[loss.Path], err = loss.Lost, errDecideAgain
		}
	}
	return err
}

type dryRunClient struct{ client.Client }

// write sends one write, and leaves the reply in w.After.
func (d *Driver) write(ctx context.Context, c client.Client, p *pair.Pair, w plan.Write) error {
	err := d.silences.unlessSilent(w, func() error { return d.send(ctx, c, p, w) })
	if (w.Carries || w.Foresees != "") && mapi.Rejected(err) {
		return &plan.RejectedError{Write: w, Cause: err}
	}
	return err
}

func (d *Driver) send(ctx context.Context, c client.Client, p *pair.Pair, w plan.Write) (err error) {
	switch w.Verb {
	case plan.Create:
		err = c.Create(ctx, w.After)
	case plan.Ensure:
		if err = c.Create(ctx, w.After); apierrors.IsAlreadyExists(err) {
			err = d.reuse(ctx, p, w.After)
		}
	case plan.Patch:
		err = safety.Patch(ctx, c, w.Before, w.After)
	case plan.PatchOrReplace:
		if err = safety.Patch(ctx, c, w.Before, w.After); mapi.Rejected(err) {
			err = replace(ctx, c, w)
		}
	case plan.PatchStatus:
		err = mapi.PatchStatus(ctx, c, p.Facts.Limits, w.Before, w.After)
	case plan.Delete:
		err = client.IgnoreNotFound(c.Delete(ctx, w.Before, client.Preconditions{UID: new(w.Before.GetUID())}))
	case plan.Knock:
		if err = c.Patch(ctx, w.After, client.RawPatch(types.MergePatchType, []byte("{}"))); mapi.Rejected(err) {
			return nil // That is an answer too.
		}
	case plan.Remove:
		err = Remove(ctx, c, w.Before)
	default:
		err = fmt.Errorf("a write has the unknown verb %q", w.Verb)
	}
	return err
}

// reuse fills in the template that exists under a generated name, if it holds what was wanted.
func (d *Driver) reuse(ctx context.Context, p *pair.Pair, template client.Object) error {
	existing := p.InfraKind().New()
	if err := d.Live.Get(ctx, client.ObjectKeyFromObject(template), existing); err != nil {
		return err
	}
	if pair.Deleting(existing) || !equality.Semantic.DeepEqual(pair.SpecOf(existing), pair.SpecOf(template)) {
		p.Squatters = append(p.Squatters, existing)
		return errDecideAgain
	}
	reflect.ValueOf(template).Elem().Set(reflect.ValueOf(existing).Elem())
	return nil
}

// replace removes the old object only once the server has shown that it accepts the new one.
func replace(ctx context.Context, c client.Client, w plan.Write) error {
	if _, paused := safety.Pause(w.Before); !paused {
		return fmt.Errorf("%s must be replaced, and waits to be paused first", w.Before.GetName())
	}
	asNew(w.After)
	_, dryRun := c.(dryRunClient)
	trial := w.After
	if !dryRun {
		trial = pair.Copy(trial)
	}
	// Its own name is still taken, and only an accepted request shows the server's defaults. The trial's name stays
	// close to it, since a webhook may go by names.
	trial.SetName(namePrefix(trial.GetName()) + "-" + rand.String(8))
	if err := c.Create(ctx, trial, client.DryRunAll); err != nil || dryRun {
		return err
	}
	if err := Remove(ctx, c, w.Before); err != nil {
		return err
	}
	return c.Create(ctx, w.After)
}

func asNew(obj client.Object) {
	safety.Unbind(obj)
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetManagedFields(nil)
}

// Remove takes a mirror away. It deletes first and strips after: Cluster API puts its finalizer back on anything that is not deleting.
func Remove(ctx context.Context, c client.Client, obj client.Object) error {
	if pair.Deleting(obj) {
		stripped := pair.Copy(obj)
		stripped.SetFinalizers(nil)
		return client.IgnoreNotFound(safety.Patch(ctx, c, obj, stripped))
	}
	err := c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())})
	if err == nil && len(obj.GetFinalizers()) > 0 {
		strip := fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, obj.GetUID())
		err = c.Patch(ctx, pair.Copy(obj), client.RawPatch(types.MergePatchType, strip))
	}
	return client.IgnoreNotFound(err)
}
