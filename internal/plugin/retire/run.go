package retire

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Run retires the planned sets one by one, and stops at the first that fails or loses an instance.
func (r *Retirement) Run(ctx context.Context, out *console.Printer) {
	r.Instances, r.user = &fleet.Instances{}, r.fleet.User(ctx)
	for _, set := range r.Sets {
		if set.Outcome != Planned || ctx.Err() != nil || len(r.Instances.Changed) > 0 {
			continue
		}
		if err := r.retire(ctx, set); err != nil {
			set.Outcome, set.Detail = Failed, err.Error()
			out.Printf("%s: %s: %s", set.Name, console.Bad.Of("failed"), set.Detail)
			break
		}
		set.Outcome = Retired
		out.Printf("%s: %s", set.Name, console.Good.Of("retired"))
	}
	if left := r.Count(Planned); left > 0 {
		out.Printf("%s not started.", console.Count(left, "set"))
	}
	if r.Count(Retired) > 0 {
		out.Printf("The way back: oc handover migrate NAME --to MachineAPI --unretire")
	}
	assess.PrintInstances(out, r.Instances)
}

func (r *Retirement) retire(ctx context.Context, set *Set) error {
	before, err := r.deleteMirror(ctx, set)
	if err != nil {
		return err
	}
	for ; ; r.fleet.Await(ctx) {
		group, err := r.fleet.Group(ctx, set.root.Kind, set.root.Name)
		if err != nil {
			return err
		}
		left := objectsOn(group, pair.MAPI)
		if len(left) == 0 {
			r.Instances.Compare(before, group.Census())
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("stopped waiting for sync, which has yet to remove %s", assess.Abridge(left))
		}
	}
}

// deleteMirror judges the set again, since the admin may have taken long to answer, and deletes only what it judged.
// The deletion is in the background: in the foreground the garbage collector would not wait for sync to release the
// members.
func (r *Retirement) deleteMirror(ctx context.Context, set *Set) (fleet.Census, error) {
	for ; ; r.fleet.Await(ctx) {
		group, err := r.fleet.Group(ctx, set.root.Kind, set.root.Name)
		if err == nil {
			err = errors.Join(r.fleet.Trouble(), refusal(ctx, r.fleet, group))
		}
		// These come first: once the mirror is gone, a run that is repeated cannot tell what covered the set.
		for _, successor := range set.successors {
			if err == nil {
				err = cover(ctx, r.fleet.Client, successor, set.Name)
			}
		}
		if err != nil {
			return fleet.Census{}, err
		}
		if pair.Present(group.Root.MAPI) {
			err = r.remove(ctx, group.Root)
		}
		if !apierrors.IsConflict(err) {
			return group.Census(), client.IgnoreNotFound(err)
		}
	}
}

func (r *Retirement) remove(ctx context.Context, p *pair.Pair) error {
	signed := pair.Copy(p.MAPI)
	history.SignRetirement(signed, history.Asker{User: r.user, Reason: r.Reason, Tool: fleet.FieldManager, Asked: metav1.NewTime(r.fleet.Now())})
	if p.Kind == pair.Machine {
		// Deleting a Machine's mirror is a request to terminate its instance, so sync is asked to remove it.
		keys.SetAnnotation(signed, keys.RetireAnnotation, keys.Retirement(signed))
	}
	if err := safety.Patch(ctx, r.fleet.Client, p.MAPI, signed); err != nil || p.Kind == pair.Machine {
		return err
	}
	return r.fleet.Client.Delete(ctx, signed, client.PropagationPolicy(metav1.DeletePropagationBackground),
		client.Preconditions{UID: new(signed.GetUID()), ResourceVersion: new(signed.GetResourceVersion())})
}

// PrintPlan writes what goes and what stays.
func (r *Retirement) PrintPlan(out *console.Printer) {
	for _, set := range r.Sets {
		switch set.Outcome {
		case Refused:
			out.Printf("%s: %s: %s", set.Name, console.Bad.Of("refused"), set.Detail)
		case AlreadyRetired:
			out.Printf("%s: already retired", set.Name)
		default:
			out.Printf("%s", console.Bold.Of(set.Name))
			printList(out, "Goes, from "+r.fleet.MAPINamespace+":", set.Goes)
			printList(out, "Stays, in "+r.fleet.CAPINamespace+", with every instance and Node:", set.Stays)
			if len(set.HealthChecks) > 0 {
				printList(out, "Repaired from then on by these health checks, in "+r.fleet.CAPINamespace+":", set.HealthChecks)
			}
			for _, warning := range set.Warnings {
				out.Warn(warning)
			}
			out.Blank()
		}
	}
	assess.PrintLeftOut(out, nil, r.Notes)
}

func printList(out *console.Printer, heading string, names []string) {
	out.Printf("  %s", heading)
	for _, name := range names {
		out.Printf("    %s", name)
	}
}
