package rollout

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Withdrawal is what became of one request.
type Withdrawal struct {
	Kind pair.Kind `json:"kind"`
	Name string    `json:"name"`
	// Withdrawn is false if the handover committed first, or on an error.
	Withdrawn bool      `json:"withdrawn"`
	InCharge  pair.Side `json:"inCharge"`
	Error     string    `json:"error,omitempty"`
}

// Cancellation is the outcome of cancel.
type Cancellation struct {
	Results []Withdrawal `json:"results"`
	DryRun  bool         `json:"dryRun,omitempty"`
	Splits  []Split      `json:"splits,omitempty"`
}

// Split is a set that is left with Machines under another API than its own.
type Split struct {
	Name     string    `json:"name"`
	InCharge pair.Side `json:"inCharge"`
	// Elsewhere names those Machines.
	Elsewhere []string `json:"elsewhere"`
	// Finish holds the command that brings it all under each API.
	Finish map[pair.Side]string `json:"finish"`
}

// Cancel withdraws the requests of the groups in scope.
func Cancel(ctx context.Context, f *fleet.Fleet, scope fleet.Scope, dryRun bool) (*Cancellation, error) {
	groups, err := f.Select(ctx, scope)
	if err != nil {
		return nil, err
	}
	var c client.Client = f.Client
	if dryRun {
		c = client.NewDryRunClient(c)
	}
	cancellation := &Cancellation{Results: []Withdrawal{}, DryRun: dryRun}
	for _, group := range groups {
		split := Split{Name: group.Name(), Finish: map[pair.Side]string{}}
		for _, p := range group.Pairs() {
			inCharge := fleet.InCharge(p)
			if withdrawable(p) {
				withdrawal := withdraw(ctx, c, *p)
				cancellation.Results, inCharge = append(cancellation.Results, withdrawal), withdrawal.InCharge
			}
			if p == group.Root {
				split.InCharge = inCharge
			} else if inCharge != split.InCharge && !fleet.Leaving(p) {
				split.Elsewhere = append(split.Elsewhere, p.Name)
			}
		}
		if len(split.Elsewhere) > 0 {
			for _, side := range pair.Sides {
				split.Finish[side] = fmt.Sprintf("oc handover migrate %s --to %s", split.Name, side)
			}
			cancellation.Splits = append(cancellation.Splits, split)
		}
	}
	return cancellation, nil
}

// withdrawable leaves out a Machine that is being deleted: it will not be handed over, and OpenShift denies the change.
func withdrawable(p *pair.Pair) bool {
	return fleet.HasRequest(p) && p.State().Requested != fleet.InCharge(p) && (p.Kind == pair.MachineSet || !pair.Deleting(p.MAPI))
}

// withdraw races the commit, and the patch's precondition decides: written after the commit, the same change would be
// a request for the way back.
func withdraw(ctx context.Context, c client.Client, p pair.Pair) Withdrawal {
	source := fleet.InCharge(&p)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if ctx.Err() != nil || fleet.InCharge(&p) != source {
			return ctx.Err()
		}
		_, err := patch(ctx, c, p.MAPI, func(obj client.Object) { mapi.Request(obj, source) })
		if apierrors.IsConflict(err) {
			live := p.Kind.New(pair.MAPI)
			if err := c.Get(ctx, client.ObjectKeyFromObject(p.MAPI), live); err != nil {
				return err
			}
			p.MAPI = live
		}
		return err
	})
	result := Withdrawal{Kind: p.Kind, Name: p.Name, InCharge: fleet.InCharge(&p)}
	if err != nil {
		result.Error = err.Error()
	}
	result.Withdrawn = err == nil && result.InCharge == source
	return result
}

// Succeeded reports whether every request was withdrawn.
func (c *Cancellation) Succeeded() bool {
	return !slices.ContainsFunc(c.Results, func(w Withdrawal) bool { return !w.Withdrawn })
}

// Print writes a line for each request.
func (c *Cancellation) Print(out *console.Printer) {
	if len(c.Results) == 0 {
		out.Printf("No request stands. To undo a handover that has committed, migrate back.")
	}
	for _, w := range c.Results {
		switch name := fleet.Name(w.Kind, w.Name); {
		case w.Error != "":
			out.Printf("%s: %s: %s", name, console.Bad.Of("not withdrawn"), w.Error)
		case !w.Withdrawn:
			out.Printf("%s: %s: it has just committed to %s. To undo that, migrate back", name, console.Bad.Of("too late"), w.InCharge)
		case c.DryRun:
			out.Printf("%s: would be withdrawn, leaving %s in charge", name, w.InCharge)
		default:
			out.Printf("%s: %s, %s stays in charge", name, console.Good.Of("withdrawn"), w.InCharge)
		}
	}
	for _, split := range c.Splits {
		out.Printf("%s is %s: the set is under %s, and %s under %s (%s). It works so. To finish, run one of:", split.Name, console.Note.Of("split"),
			split.InCharge, console.Count(len(split.Elsewhere), "Machine"), mapi.Other(split.InCharge), assess.Abridge(split.Elsewhere))
		for _, side := range pair.Sides {
			out.Printf("  %s", split.Finish[side])
		}
	}
}
