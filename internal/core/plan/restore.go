package plan

import (
	"slices"
	"strconv"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Record returns the write that brings the authority's record up to date, if it is of a kind that has one.
func Record(p *pair.Pair) []Write {
	side := p.Authority()
	if side == "" || side == pair.CAPI && p.Kind == pair.Machine || !pair.Present(p.On(side)) || p.Held(side) || p.Unmirrored() {
		return nil
	}
	if recorded, found := membership.Recorded(p.On(side)); found && recorded == p.Recorded && !lo.HasKey(p.On(side).GetAnnotations(), keys.NotAdoptedAnnotation) {
		return nil
	}
	return Edit(Patch, p.On(side), func(obj client.Object) { membership.Record(obj, p.Recorded) })
}

// Lift plans the next write that lets a held authority act. With turnedAway, a Machine is kept out of all sets.
func Lift(p *pair.Pair, turnedAway bool) (Step, error) {
	side := p.Authority()
	part, _ := lo.Find(p.Parts(side), func(part client.Object) bool { return role.Held(part) })
	changes := merge.Fields{}
	if id := pair.ProviderID(p.CAPI); part == p.Infra && id != "" {
		changes[providerIDPath] = strconv.Quote(id) // It may have been saved before the launch, and would launch again.
	}
	lifted, _, err := pair.WithChanges(part, nil, changes)
	if err != nil {
		return Step{}, err
	}
	undress(p, lifted)
	role.Lift(lifted)
	switch {
	case part == p.Infra:
	case turnedAway && side == pair.CAPI:
		if err := p.Facts.MissingCluster(); err != nil {
			return Step{}, err
		}
		Shield(p, lifted)
	case turnedAway:
		role.TurnAway(lifted)
		membership.Record(lifted, "")
	case side == pair.MAPI:
		membership.Record(lifted, p.Recorded)
	}
	return Step{Name: "Lift", Side: side, Confirm: pair.OwningSet | p.Kind.Members(), Writes: Diff(Patch, part, lifted)}, nil
}

// Admit plans the writes by which a set under Cluster API gives its restored Machines a place, or none. It also returns
// the members that the set has so far. Members must have been read.
func Admit(set *pair.Pair) (step Step, members []client.Object) {
	var counted []client.Object
	for _, m := range set.Members {
		// Cluster API would adopt any other that is in charge of its instance, so that needs a place too.
		if set.Counts(pair.CAPI, m.CAPI) && (keys.OwningSet(m.CAPI) != nil || m.Recorded == set.Name || m.Authority() == pair.CAPI && !m.Held(pair.CAPI)) {
			counted = append(counted, m.CAPI)
		}
	}
	slices.SortStableFunc(counted, func(a, b client.Object) int { return len(pair.ProviderID(b)) - len(pair.ProviderID(a)) })
	admitted, surplus := membership.Admit(set.CAPI, int(pair.Replicas(set.CAPI)), counted)
	step = Step{Name: "Admit", Side: pair.CAPI, Confirm: pair.SelectedMembers}
	for _, machine := range admitted {
		step.Writes = append(step.Writes, Edit(Patch, machine, func(obj client.Object) { setController(obj, set.CAPI, pair.CAPI, pair.MachineSet) })...)
	}
	for _, machine := range surplus {
		step.Writes = append(step.Writes, Edit(Patch, machine, func(obj client.Object) { Shield(set, obj) })...)
		step.Events = append(step.Events, Warning(membership.ReasonSurplus, membership.WhySurplus(machine.GetName(), set.Name)))
	}
	return step, counted
}
