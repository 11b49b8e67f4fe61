package plan

import (
	"errors"
	"maps"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// StepForward is the name of Forward's steps.
const StepForward = "Forward"

// Forward plans the next write that takes a neighbour's edit from the mirror to the authority. Both must exist. It
// leaves to Carry the fields that the authority has changed too, and the edits that do not convert.
func Forward(p *pair.Pair) (Step, error) {
	side := mapi.Other(p.Leader())
	mirror, base := p.On(side), p.Base(side, p.On(side))
	if base == nil || p.Rejection != nil || p.Infra == nil {
		return Step{}, nil
	}
	held, err := p.Fields(mirror, p.Template(side, p.Infra))
	if err != nil || maps.Equal(base, merge.BaseOf(held)) {
		return Step{}, err // Nobody has edited the mirror.
	}
	// A blocker elsewhere in the authority must not hold up a scale-up or a hook's removal.
	desired, err := p.ConvertPartly(side)
	if err != nil {
		return Step{}, err
	}
	desired.Object = withoutLateHooks(p, desired.Object)
	wanted, err := p.Fields(desired.Object, p.Template(side, desired.Infra))
	if err != nil {
		return Step{}, err
	}
	forced, err := forcedBySet(p, side, desired.Object)
	if err != nil {
		return Step{}, err
	}
	rows := lo.Filter(forwardedFields, func(row forwarded, _ int) bool { return row.appliesTo(p, mirror, base) })
	result := merge.Merge{Base: base, Source: wanted, Target: held, Innocent: forced, Rule: func(path merge.Path) merge.Rule {
		return lo.Ternary(lo.SomeBy(rows, func(row forwarded) bool { return row.covers(side, path) }), merge.Forward, merge.Undo)
	}}.Run()
	// Row by row, so that an edit which does not convert holds up no other.
	for _, row := range rows {
		edits := lo.PickBy(result.ToSource, func(path merge.Path, _ string) bool { return row.covers(side, path) })
		if len(edits) == 0 {
			continue
		}
		if step, err := forward(p, desired, edits); err != nil || step.Name != "" {
			return step, err
		}
	}
	return Step{}, nil
}

// forcedBySet returns the fields of a mirror as its Cluster API set leaves them. What comes from there is nobody's edit.
func forcedBySet(p *pair.Pair, side pair.Side, desired client.Object) (merge.Fields, error) {
	if side == pair.CAPI && p.Kind == pair.Machine {
		if forced := p.Forced(desired); forced != nil {
			return p.Fields(forced, nil)
		}
	}
	return nil, nil
}

// forward converts the mirror with and without the edits, and makes to the authority the changes that this shows.
func forward(p *pair.Pair, desired pair.Converted, edits merge.Fields) (Step, error) {
	into := p.Leader()
	side := mapi.Other(into)
	edited, _, err := pair.WithChanges(desired.Object, nil, edits)
	if err != nil {
		return Step{}, err
	}
	without, with := p.ConvertFrom(side, desired.Object, desired.Infra), p.ConvertFrom(side, edited, desired.Infra)
	if len(with.Findings.Blockers()) > len(without.Findings.Blockers()) {
		return Step{}, nil
	}
	template := p.Template(into, p.Infra)
	changes, err := changesBetween(p, without.Object, p.Template(into, without.Infra), with.Object, p.Template(into, with.Infra))
	if err != nil {
		return Step{}, err
	}
	authority, merged, err := pair.WithChanges(p.On(into), template, changes)
	if err != nil || releasesTooEarly(p, changes) {
		return Step{}, err
	}

	step := Step{Name: StepForward, Side: into}
	if shrinks(p.On(into), authority) {
		step.Confirm = pair.SelectedMembers
		if member := p.MarkInTransit(); member != nil {
			step.WaitingFor = "the delete mark of member " + member.Name
			return step, nil
		}
	}
	if !equality.Semantic.DeepEqual(pair.SpecOf(template), pair.SpecOf(merged)) {
		step.Writes = append(step.Writes, generateTemplate(p, authority, with.Infra, merged))
		supersede(authority, template.GetName())
	}
	safety.WriteReceipt(authority, p.On(side), edits)
	step.Writes = append(step.Writes, Diff(Patch, p.On(into), authority)...)
	if into == pair.CAPI && p.Kind == pair.Machine {
		step.Writes = append(step.Writes, rememberSpelling(p.Infra, without.Infra, with.Infra)...)
	}
	for i := range step.Writes {
		step.Writes[i].Carries = true
	}
	return step, nil
}

func changesBetween(p *pair.Pair, from, fromTemplate, to, toTemplate client.Object) (merge.Fields, error) {
	before, beforeErr := p.Fields(from, fromTemplate)
	after, afterErr := p.Fields(to, toTemplate)
	return before.ChangesTo(after), errors.Join(beforeErr, afterErr)
}

// releasesTooEarly lets a mirror's deletion go ahead of what is only a removal. A Cluster API set puts its template's
// hooks back on a member that is not yet deleting.
func releasesTooEarly(p *pair.Pair, changes merge.Fields) bool {
	return p.Kind == pair.Machine && pair.Deleting(p.MAPI) && pair.Present(p.CAPI) &&
		lo.EveryBy(lo.Values(changes), func(value string) bool { return value == "" })
}

// rememberSpelling keeps the order of the hooks and the choice of marks, which the mirror would otherwise lose.
func rememberSpelling(infra, without, with client.Object) []Write {
	data := with.GetAnnotations()[convert.DataAnnotation]
	if data == without.GetAnnotations()[convert.DataAnnotation] {
		return nil
	}
	return Edit(Patch, infra, func(obj client.Object) {
		if delete(obj.GetAnnotations(), convert.DataAnnotation); data != "" {
			keys.SetAnnotation(obj, convert.DataAnnotation, data)
		}
	})
}

func shrinks(before, after client.Object) bool {
	switch before.(type) {
	case *mapiv1.MachineSet, *clusterv1.MachineSet:
		return after != nil && pair.Replicas(after) < pair.Replicas(before)
	}
	return false
}

// Shrinks reports whether the step lowers a set's replicas.
func (s Step) Shrinks() bool {
	return slices.ContainsFunc(s.Writes, func(w Write) bool { return shrinks(w.Before, w.After) })
}
