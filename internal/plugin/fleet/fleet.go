package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Fleet reads a cluster's Machines and sets.
type Fleet struct {
	*Connection
	Facts *cluster.Facts
	cache *cache
}

// Reader reads any other kind in the same way. What it returns must not be modified.
func (f *Fleet) Reader() client.Reader { return f.cache }

// Scope is what a command line picks: the names if there are any, else all that the selector matches.
type Scope struct {
	Names []string
	// Selector is nil to match everything.
	Selector labels.Selector
	// Exclude names what to leave out.
	Exclude []string
}

// Select returns the groups in scope: in the order given, or else sets by name and then Machines by name.
func (f *Fleet) Select(ctx context.Context, scope Scope) ([]*Group, error) {
	excluded, err := f.named(ctx, scope.Exclude)
	if err != nil {
		return nil, err
	}
	names := sets.New[string]()
	for _, group := range excluded {
		if set := group.Root.SetName(); set != "" {
			return nil, fmt.Errorf("%s is a member of %s, and goes where its set goes: exclude the set, or pass --sets-only", group.Name(), set)
		}
		names.Insert(group.Name())
	}
	var groups []*Group
	if len(scope.Names) > 0 {
		groups, err = f.named(ctx, scope.Names)
	} else {
		groups, err = f.matching(ctx, scope.Selector)
	}
	return slices.DeleteFunc(groups, func(g *Group) bool { return names.Has(g.Name()) }), err
}

// matching leaves out rehearsals, which are no part of the fleet.
func (f *Fleet) matching(ctx context.Context, selector labels.Selector) ([]*Group, error) {
	var groups []*Group
	members := sets.New[string]()
	for _, kind := range pair.Kinds {
		names, err := f.names(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if kind == pair.Machine && members.Has(name) {
				continue
			}
			group, err := f.Group(ctx, kind, name)
			if err != nil {
				return nil, err
			}
			for _, member := range group.Members {
				members.Insert(member.Name)
			}
			if group.Exists() && !keys.IsRehearsal(Object(group.Root)) && (selector == nil || selector.Matches(labels.Set(Object(group.Root).GetLabels()))) {
				groups = append(groups, group)
			}
		}
	}
	return groups, nil
}

func (f *Fleet) names(ctx context.Context, kind pair.Kind) ([]string, error) {
	names := sets.New[string]()
	for side, namespace := range map[pair.Side]string{pair.MAPI: f.MAPINamespace, pair.CAPI: f.CAPINamespace} {
		objects, err := pair.List(ctx, f.cache, kind.NewList(side), namespace, labels.Everything())
		if err != nil {
			return nil, err
		}
		for _, obj := range slices.DeleteFunc(objects, anchor.Is) {
			names.Insert(obj.GetName())
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// named leaves out repeats, and Machines whose set is named too.
func (f *Fleet) named(ctx context.Context, names []string) ([]*Group, error) {
	var groups []*Group
	var problems []error
	for _, name := range names {
		if group, err := f.find(ctx, name); err != nil {
			problems = append(problems, err)
		} else {
			groups = append(groups, group)
		}
	}
	named := lo.KeyBy(groups, (*Group).Name)
	groups = slices.DeleteFunc(lo.UniqBy(groups, (*Group).Name), func(g *Group) bool { return lo.HasKey(named, g.Root.SetName()) })
	return groups, errors.Join(lo.UniqBy(problems, error.Error)...)
}

// find takes NAME, which is a set if there is one, or KIND/NAME as oc get -o name prints it.
func (f *Fleet) find(ctx context.Context, given string) (*Group, error) {
	kinds, name, what := pair.Kinds, given, "MachineSet or Machine"
	if resource, rest, qualified := strings.Cut(given, "/"); qualified {
		resource, _, _ = strings.Cut(strings.ToLower(resource), ".")
		i := slices.IndexFunc(kinds, func(k pair.Kind) bool { return strings.EqualFold(string(k), strings.TrimSuffix(resource, "s")) })
		if i < 0 {
			return nil, fmt.Errorf("%q is not a name: write NAME, machineset/NAME or machine/NAME", given)
		}
		kinds, name, what = kinds[i:i+1], rest, string(kinds[i])
	}
	for _, kind := range kinds {
		if group, err := f.Group(ctx, kind, name); err != nil || group.Exists() {
			return group, err
		}
	}
	return nil, fmt.Errorf("there is no %s %q in %s or %s", what, name, f.MAPINamespace, f.CAPINamespace)
}

// Group observes a set with its members, or one Machine. It need not exist.
func (f *Fleet) Group(ctx context.Context, kind pair.Kind, name string) (*Group, error) {
	root, err := pair.Observe(ctx, f.cache, f.Facts, kind, name)
	if err != nil {
		return nil, err
	}
	group := &Group{Root: root}
	if kind == pair.Machine {
		return group, nil
	}
	if err := root.ReadMembers(ctx, f.cache); err != nil {
		return nil, err
	}
	for _, partial := range root.Members {
		member, err := pair.Observe(ctx, f.cache, f.Facts, pair.Machine, partial.Name)
		if err != nil {
			return nil, err
		}
		if Object(member) != nil {
			group.Members = append(group.Members, member)
		}
	}
	return group, nil
}
