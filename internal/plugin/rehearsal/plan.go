// Package rehearsal proves that Cluster API can launch a set's Machines, by launching one beside the set.
package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// DefaultLifetime is twice what a Node usually takes to join.
const DefaultLifetime = 20 * time.Minute

// Options say how to rehearse.
type Options struct {
	// Lifetime is how long a Machine may take. After that sync deletes it, whatever has become of the plugin.
	Lifetime    time.Duration
	MaxParallel int
}

// Outcome is where a set's rehearsal stands.
type Outcome string

// The outcomes. One that has passed may have found differences.
const (
	Planned Outcome = "Planned"
	Blocked Outcome = "Blocked"
	Passed  Outcome = "Passed"
	Failed  Outcome = "Failed"
)

// Rehearsal is a plan, and later what came of it.
type Rehearsal struct {
	Results []*Result `json:"results"`

	fleet   *fleet.Fleet
	options Options
}

// Result is the rehearsal of one set.
type Result struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Detail is why it is blocked, or has failed.
	Detail   string `json:"detail,omitempty"`
	Machine  string `json:"machine,omitempty"`
	Instance string `json:"instance,omitempty"`
	Node     string `json:"node,omitempty"`
	// Member is the one that it is compared with. An empty set has none.
	Member      string            `json:"member,omitempty"`
	Differences []keys.Difference `json:"differences,omitempty"`
	// Removed is set once the Machine and its instance have been seen to go.
	Removed  bool     `json:"removed"`
	Warnings []string `json:"warnings,omitempty"`

	machine    *clusterv1.Machine
	infra      client.Object
	memberNode *corev1.Node
}

// Plan prepares a Machine for each set. It writes nothing.
func Plan(ctx context.Context, f *fleet.Fleet, names []string, options Options) (*Rehearsal, error) {
	groups, err := f.Select(ctx, fleet.Scope{Names: names})
	if err != nil {
		return nil, err
	}
	unfit, err := whyUnfit(ctx, f)
	if err != nil {
		return nil, err
	}
	r := &Rehearsal{fleet: f, options: options}
	for _, group := range groups {
		if group.Root.Kind != pair.MachineSet {
			return nil, fmt.Errorf("%s is a Machine, and only a set has a template to launch from: name a set", group.Name())
		}
		result := &Result{Name: group.Name(), Outcome: Planned}
		r.Results = append(r.Results, result)
		source, err := sourceOf(group.Root)
		if err := cmp.Or(unfit, err); err != nil {
			result.Outcome, result.Detail = Blocked, err.Error()
			continue
		}
		result.machine, result.infra = newMachine(f.Facts, source, options.Lifetime)
		result.Machine = result.machine.Name
		if err := result.pickMember(ctx, f, group); err != nil {
			return nil, err
		}
	}
	return r, f.Facts.ReadFailure()
}

// whyUnfit returns why a rehearsal could not be kept harmless.
func whyUnfit(ctx context.Context, f *fleet.Fleet) (unfit, err error) {
	controllers, err := f.Controllers(ctx)
	for _, c := range controllers {
		if job := map[string]string{fleet.Sync: "clear a rehearsal away", fleet.MAPIMachine: "keep workloads off a rehearsal"}[c.Name]; job != "" && !c.Running {
			unfit = fmt.Errorf("%s is not running, and has to %s: start it, or see oc handover doctor", c.Name, job)
		}
	}
	return cmp.Or(f.Facts.MissingCluster(), unfit), err
}

// sourceOf returns the set and template that Cluster API has, or would get.
func sourceOf(set *pair.Pair) (pair.Converted, error) {
	if fleet.InCharge(set) == pair.CAPI && set.CAPI != nil && set.Infra != nil {
		return pair.Converted{Object: set.CAPI, Infra: set.Infra}, nil
	} else if fleet.InCharge(set) == pair.CAPI {
		return pair.Converted{}, errors.New("the Cluster API set or its template is missing: see oc handover status")
	}
	return set.Convert(pair.CAPI)
}

// pickMember takes the youngest with a ready Node, which is the likeliest to be what the template says today.
func (r *Result) pickMember(ctx context.Context, f *fleet.Fleet, group *fleet.Group) error {
	for _, member := range slices.SortedStableFunc(slices.Values(group.Members), func(a, b *pair.Pair) int {
		return fleet.Object(b).GetCreationTimestamp().Compare(fleet.Object(a).GetCreationTimestamp().Time)
	}) {
		node, err := f.Node(ctx, member.NodeName())
		if err != nil {
			return fmt.Errorf("reading the Nodes: %w", err)
		} else if fleet.IsReady(node) && !fleet.Leaving(member) {
			r.Member, r.memberNode = member.Name, node
			keys.SetAnnotation(r.machine, keys.ModelAnnotation, keys.ModelPrefix+fleet.InstanceID(member))
			break
		}
	}
	return nil
}

// Count returns how many sets have that outcome.
func (r *Rehearsal) Count(outcome Outcome) int {
	return lo.CountBy(r.Results, func(result *Result) bool { return result.Outcome == outcome })
}
