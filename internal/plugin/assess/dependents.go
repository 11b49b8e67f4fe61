package assess

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Dependent is something that relies on a set or Machine, and what the handover means for it.
type Dependent struct {
	Kind   string `json:"kind"`
	Name   string `json:"name,omitempty"`
	Effect string `json:"effect"`
}

func (d Dependent) String() string { return strings.TrimSpace(d.Kind + " " + d.Name) }

// NodeChanges is what a running Node gains in the handover. It loses nothing, and gains no role or taint.
type NodeChanges struct {
	Labels      []string `json:"labels"`
	Annotations []string `json:"annotations,omitempty"`
}

func (c NodeChanges) String() string {
	return "the labels " + strings.Join(c.Labels, ", ") + prefixed("; the annotations ", strings.Join(c.Annotations, ", "))
}

// FindHealthChecks fills in those of subjects in a cluster.
func FindHealthChecks(ctx context.Context, f *fleet.Fleet, subjects []Subject) error {
	for i, s := range subjects {
		checks, err := f.HealthChecks(ctx, s.Group)
		if err != nil {
			return err
		}
		subjects[i].HealthChecks = lo.Map(checks, func(check *mapiv1.MachineHealthCheck, _ int) string { return check.Name })
	}
	return nil
}

// ScaledBy returns the name of the set's MachineAutoscaler, or "".
func (s Subject) ScaledBy() string {
	_, name, _ := strings.Cut(fleet.Object(s.Root).GetAnnotations()[keys.AutoscalerOwner], "/")
	return cmp.Or(s.Autoscaler, name)
}

// IsAutoscaled reports whether the autoscaler decides the set's replicas.
func (s Subject) IsAutoscaled() bool {
	return s.ScaledBy() != "" || keys.Autoscaled(fleet.Object(s.Root).GetAnnotations())
}

func dependentsOf(s Subject) (found []Dependent) {
	add := func(kind, name, underCAPI, underMAPI string) {
		found = append(found, Dependent{kind, name, lo.Ternary(s.Target == pair.CAPI, underCAPI, underMAPI)})
	}
	const direct = "It acts on the objects in charge again."
	if s.IsAutoscaled() {
		add("Autoscaler", s.ScaledBy(), "It goes on scaling the set, and its limits can still be changed. After retire, a MachineAutoscaler has no target.", direct)
	}
	for _, name := range s.HealthChecks {
		add("HealthCheck", name, "It goes on repairing, through the Machine API copies. retire replaces it where the release allows.", direct)
	}
	for _, owner := range s.HookOwners() {
		add("HookOwner", owner, "It goes on holding and releasing deletions, through the Machine API copies. After retire it must know Cluster API.", direct)
	}
	if s.Root.MAPI != nil && futureOf(s.Root).isSpot() {
		const handled = "New Nodes get the label that brings the termination handler."
		add("Spot", "", handled, handled)
	}
	return append(found, gitDependents(s)...)
}

// nodeChangesOf compares what each API gives a Node of the template, or of the single Machine.
func nodeChangesOf(s Subject) *NodeChanges {
	given, f := fleet.MachineOf(s.Root.MAPI).Spec.ObjectMeta, futureOf(s.Root)
	gained := func(then, now map[string]string) []string {
		return slices.Sorted(maps.Keys(lo.OmitByKeys(then, append(lo.Keys(now), keys.SpotLabel))))
	}
	return &NodeChanges{gained(f.labels, given.Labels), gained(f.annotations, given.Annotations)}
}

// shared is something that several sets have in common.
type shared[T any] struct {
	thing T
	names []string
}

// gather lists each thing once, in the order in which the results first have it.
func gather[T comparable](results []Result, thingsOf func(Result) []T) (all []*shared[T]) {
	index := map[T]*shared[T]{}
	for _, result := range results {
		for _, thing := range thingsOf(result) {
			if index[thing] == nil {
				index[thing] = &shared[T]{thing: thing}
				all = append(all, index[thing])
			}
			index[thing].names = append(index[thing].names, fleet.Name(result.Kind, result.Name))
		}
	}
	return all
}

func (r *Report) dependents() []*shared[Dependent] {
	all := gather(r.Results, func(result Result) []Dependent { return result.Dependents })
	slices.SortStableFunc(all, func(a, b *shared[Dependent]) int { return cmp.Compare(a.thing.Kind, b.thing.Kind) })
	return all
}

func (r *Report) nodeChanges() []*shared[string] {
	return gather(r.Results, func(result Result) []string {
		if result.NodeChanges == nil {
			return nil
		}
		return []string{result.NodeChanges.String()}
	})
}

func (r *Report) printDependents(out *console.Printer) {
	if dependents := r.dependents(); len(dependents) > 0 {
		out.Printf("%s", console.Bold.Of("What depends on them"))
		for i, d := range dependents {
			out.Printf("  %s, for %s", d.thing, strings.Join(d.names, ", "))
			if i == len(dependents)-1 || dependents[i+1].thing.Effect != d.thing.Effect {
				out.Printf("    %s", d.thing.Effect)
			}
		}
		out.Blank()
	}
	if changes := r.nodeChanges(); len(changes) > 0 {
		out.Printf("%s", console.Bold.Of("What their Nodes gain (they lose nothing)"))
		for _, c := range changes {
			out.Printf("  %s", Abridge(c.names))
			out.Printf("    %s", c.thing)
		}
		out.Blank()
	}
}
