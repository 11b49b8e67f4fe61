// Package retire removes the Machine API copies of the sets, and Machines without a set, that Cluster API has wholly
// taken over.
package retire

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Outcome is where a set stands in a retirement.
type Outcome string

// The outcomes.
const (
	Planned        Outcome = "Planned"
	Refused        Outcome = "Refused"
	AlreadyRetired Outcome = "AlreadyRetired"
	Retired        Outcome = "Retired"
	Failed         Outcome = "Failed"
)

// A set is refused for these until the admin accepts them by name.
const LossOfAutoscaler, LossOfRepair = "autoscaler", "repair"

// Retirement is a plan, and later what came of it.
type Retirement struct {
	Sets      []*Set           `json:"results"`
	Instances *fleet.Instances `json:"instances,omitempty"`
	Notes     []string         `json:"notes,omitempty"`

	// Reason is for the history.
	Reason string `json:"-"`

	fleet *fleet.Fleet
	user  string
}

// Set is the retirement of one set, or of a Machine without one.
type Set struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Detail is why the set was refused, or failed.
	Detail string `json:"detail,omitempty"`
	// Goes and Stays list objects as resource.group/name.
	Goes     []string `json:"goes,omitempty"`
	Stays    []string `json:"stays,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// HealthChecks are Cluster API's that take over the set's repair.
	HealthChecks []string `json:"healthChecks,omitempty"`

	root       *pair.Pair
	losses     []string
	successors []*clusterv1.MachineHealthCheck
}

// Plan says what would go and what would stay. It writes only in dry runs.
func Plan(ctx context.Context, f *fleet.Fleet, scope fleet.Scope, accepted []string) (*Retirement, error) {
	groups, err := f.Select(ctx, scope)
	if err != nil {
		return nil, err
	}
	r := &Retirement{Sets: []*Set{}, fleet: f}
	var unmoved []string
	for _, group := range groups {
		moving := slices.ContainsFunc(group.Pairs(), func(p *pair.Pair) bool { return !fleet.Arrived(p, pair.MAPI) })
		if len(scope.Names) == 0 && (!moving || group.Root.IsControlPlane()) {
			unmoved = append(unmoved, group.Name())
			continue
		}
		set := &Set{Name: group.Name(), Outcome: Planned, root: group.Root}
		r.Sets = append(r.Sets, set)
		if set.Goes = objectsOn(group, pair.MAPI); len(set.Goes) == 0 {
			set.Outcome = AlreadyRetired
			continue
		}
		if err := refusal(ctx, f, group); err != nil {
			set.Outcome, set.Detail, set.Goes = Refused, err.Error(), nil
			continue
		}
		set.Stays = objectsOn(group, pair.CAPI)
		set.Warnings = losses(group)
		if group.Autoscaled() {
			set.lose(LossOfAutoscaler, "the set will lose its autoscaler: a MachineAutoscaler targets the Machine API set, and will have no target")
		}
		if err := set.planRepair(ctx, f, group); err != nil {
			return nil, err
		}
		if lost := lo.Without(set.losses, accepted...); len(lost) > 0 && !retiring(group) {
			set.Outcome, set.Goes, set.Stays = Refused, nil, nil
			set.Detail = strings.Join(set.Warnings, "; ") + ". Keep the mirror, or pass --accept-loss " + strings.Join(lo.Uniq(lost), ",")
		}
	}
	if len(unmoved) > 0 {
		r.Notes = append(r.Notes, "Left out what Machine API runs: "+assess.Abridge(unmoved)+".")
	}
	return r, nil
}

func objectsOn(group *fleet.Group, side pair.Side) (names []string) {
	groups := map[pair.Side]string{pair.MAPI: "machine.openshift.io", pair.CAPI: "cluster.x-k8s.io"}
	for _, p := range group.Pairs() {
		if p.On(side) != nil {
			names = append(names, fmt.Sprintf("%s.%s/%s", strings.ToLower(string(p.Kind)), groups[side], p.Name))
		}
	}
	return names
}

// refusal returns why deleting the Machine API object might do more than remove copies.
func refusal(ctx context.Context, f *fleet.Fleet, group *fleet.Group) error {
	root := group.Root
	var behind []string
	for _, member := range group.Members {
		if !fleet.Arrived(member, pair.CAPI) {
			behind = append(behind, member.Name)
		}
	}
	migrateFirst := "run oc handover migrate " + group.Name() + " --to ClusterAPI first"
	switch {
	case root.SetName() != "":
		return fmt.Errorf("it is a member of %s, and is retired with that set", root.SetName())
	case retiring(group):
		return nil
	case !fleet.Arrived(root, pair.CAPI):
		return fmt.Errorf("the %s is not at rest under ClusterAPI: %s", noun(root), migrateFirst)
	case len(behind) > 0:
		return fmt.Errorf("not every member is at rest under ClusterAPI (%s): %s", assess.Abridge(behind), migrateFirst)
	case !pair.Present(root.CAPI):
		return fmt.Errorf("the Cluster API %s is missing or being deleted", noun(root))
	case !safety.Marked(root.MAPI) || !pair.HasSyncFinalizer(root.MAPI):
		return fmt.Errorf("sync has not made the Machine API %s a mirror yet, so deleting it could take instances along: check that sync is running", noun(root))
	}
	controllers, err := f.Controllers(ctx)
	for _, controller := range controllers {
		if controller.Name == fleet.Sync && !controller.Running {
			return fmt.Errorf("%s; it has to remove the copies: start it first", controller.Problem)
		}
	}
	return err
}

func noun(p *pair.Pair) string { return lo.Ternary(p.Kind == pair.MachineSet, "set", "Machine") }

// retiring reports whether an earlier run has deleted the mirror already.
func retiring(group *fleet.Group) bool {
	if machine := group.Root.MAPI; group.Root.Kind == pair.Machine && machine != nil && machine.GetAnnotations()[keys.RetireAnnotation] != keys.Retirement(machine) {
		return false // Any other deletion is meant for the instance.
	}
	return !pair.Present(group.Root.MAPI) && fleet.InCharge(group.Root) == pair.CAPI && pair.Present(group.Root.CAPI) &&
		!slices.ContainsFunc(group.Members, func(p *pair.Pair) bool { return fleet.InCharge(p) != pair.CAPI })
}

func (s *Set) lose(loss, warning string) {
	s.losses, s.Warnings = append(s.losses, loss), append(s.Warnings, warning)
}

// losses names the other neighbours that know only the Machine API objects.
func losses(group *fleet.Group) (warnings []string) {
	if tool := group.GitOpsTool(); tool != "" {
		warnings = append(warnings, tool+" applies the Machine API "+noun(group.Root)+", and will create it again unless it is gone from Git")
	}
	if owners := group.HookOwners(); len(owners) > 0 {
		warnings = append(warnings, "the "+noun(group.Root)+" may lose the owners of its hooks ("+assess.Abridge(owners)+
			"): one that knows only Machine API can no longer release a deletion")
	}
	if group.Root.MAPI != nil {
		converted, _ := group.Root.ConvertPartly(pair.CAPI) // It fails only in the other direction.
		for _, finding := range converted.Findings {
			if finding.Code == convert.CodeOperatorNeedsMachineAPI {
				warnings = append(warnings, finding.Message)
			}
		}
	}
	return warnings
}

// Count returns how many sets have that outcome.
func (r *Retirement) Count(outcome Outcome) int {
	return lo.CountBy(r.Sets, func(set *Set) bool { return set.Outcome == outcome })
}

// Work describes what the plan retires, as in "2 sets and 1 Machine".
func (r *Retirement) Work() string {
	return fleet.Describe(lo.FilterMap(r.Sets, func(s *Set, _ int) (pair.Kind, bool) { return s.root.Kind, s.Outcome == Planned }))
}

// Succeeded reports whether every set is retired, with the instances it had.
func (r *Retirement) Succeeded() bool {
	return r.Count(Retired)+r.Count(AlreadyRetired) == len(r.Sets) && (r.Instances == nil || len(r.Instances.Changed) == 0)
}
