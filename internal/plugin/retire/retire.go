// Package retire removes the Machine API copies of sets that Cluster API has wholly taken over.
package retire

import (
	"context"
	"errors"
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

// Retirement is a plan, and later what came of it.
type Retirement struct {
	Sets      []*Set           `json:"results"`
	Instances *fleet.Instances `json:"instances,omitempty"`

	fleet *fleet.Fleet
}

// Set is the retirement of one set.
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

	successors []*clusterv1.MachineHealthCheck
}

// Plan says what would go and what would stay. It writes only in dry runs.
func Plan(ctx context.Context, f *fleet.Fleet, names []string) (*Retirement, error) {
	groups, err := f.Select(ctx, fleet.Scope{Names: names})
	if err != nil {
		return nil, err
	}
	r := &Retirement{fleet: f}
	for _, group := range groups {
		set := &Set{Name: group.Name(), Outcome: Planned}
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
		if err := set.planRepair(ctx, f, group); err != nil {
			return nil, err
		}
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

// refusal returns why deleting the Machine API set might do more than remove copies.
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
	case root.Kind != pair.MachineSet:
		return errors.New("only a set can be retired: deleting either copy of a Machine terminates its instance")
	case retiring(group):
		return nil
	case !fleet.Arrived(root, pair.CAPI):
		return fmt.Errorf("the set is not at rest under ClusterAPI: %s", migrateFirst)
	case len(behind) > 0:
		return fmt.Errorf("not every member is at rest under ClusterAPI (%s): %s", assess.Abridge(behind), migrateFirst)
	case !pair.Present(root.CAPI):
		return errors.New("the Cluster API set is missing or being deleted")
	case !safety.Marked(root.MAPI) || !pair.HasSyncFinalizer(root.MAPI):
		return errors.New("sync has not made the Machine API set a mirror yet, so deleting it could take the instances along: check that sync is running")
	}
	controllers, err := f.Controllers(ctx)
	for _, controller := range controllers {
		if controller.Name == fleet.Sync && !controller.Running {
			return fmt.Errorf("%s; it has to release the members: start it first", controller.Problem)
		}
	}
	return err
}

// retiring reports whether an earlier run has deleted the mirror already.
func retiring(group *fleet.Group) bool {
	return !pair.Present(group.Root.MAPI) && fleet.InCharge(group.Root) == pair.CAPI && pair.Present(group.Root.CAPI) &&
		!slices.ContainsFunc(group.Members, func(p *pair.Pair) bool { return fleet.InCharge(p) != pair.CAPI })
}

// losses names the neighbours, other than health checks, that know only the Machine API objects.
func losses(group *fleet.Group) (warnings []string) {
	if tool := group.GitOpsTool(); tool != "" {
		warnings = append(warnings, tool+" applies the Machine API set, and will create it again unless it is gone from Git")
	}
	if group.Autoscaled() {
		warnings = append(warnings, "the set will lose its autoscaler: a MachineAutoscaler targets the Machine API set, and will have no target")
	}
	if owners := group.HookOwners(); len(owners) > 0 {
		warnings = append(warnings, "the set may lose the owners of its hooks ("+assess.Abridge(owners)+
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

// Succeeded reports whether every set is retired, with the instances it had.
func (r *Retirement) Succeeded() bool {
	return r.Count(Retired)+r.Count(AlreadyRetired) == len(r.Sets) && (r.Instances == nil || len(r.Instances.Changed) == 0)
}
