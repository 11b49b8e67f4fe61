package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/gitops"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// GitOpsTool names the tool that applies the group's Machine API object from Git, or returns "".
func (g *Group) GitOpsTool() string {
	if g.Root.MAPI == nil {
		return ""
	}
	return gitops.Tracker(g.Root.MAPI)
}

// Autoscaled reports whether a MachineAutoscaler has given the Machine API set its limits.
func (g *Group) Autoscaled() bool {
	return g.Root.MAPI != nil && keys.Autoscaled(g.Root.MAPI.GetAnnotations())
}

// HookOwners names those who have a lifecycle hook on the group's Machines or in its template.
func (g *Group) HookOwners() []string {
	var owners []string
	for _, p := range g.Pairs() {
		hooks := MachineOf(p.MAPI).Spec.LifecycleHooks
		for _, hook := range slices.Concat(hooks.PreDrain, hooks.PreTerminate) {
			owners = append(owners, hook.Owner)
		}
	}
	slices.Sort(owners)
	return slices.Compact(owners)
}

// HealthChecks returns the Machine API health checks that cover a Machine of the group, or would cover a new one, as
// far as the user may see them.
func (f *Fleet) HealthChecks(ctx context.Context, g *Group) ([]*mapiv1.MachineHealthCheck, error) {
	checks, err := pair.List(ctx, f.cache, &mapiv1.MachineHealthCheckList{}, f.MAPINamespace, labels.Everything())
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("looking for health checks: %w", err)
	}
	var covering []*mapiv1.MachineHealthCheck
	for _, obj := range checks {
		check := obj.(*mapiv1.MachineHealthCheck)
		if g.CoveredBy(&check.Spec.Selector) {
			covering = append(covering, check)
		}
	}
	slices.SortFunc(covering, func(a, b *mapiv1.MachineHealthCheck) int { return strings.Compare(a.Name, b.Name) })
	return covering, nil
}

// CoveredBy reports whether a health check's selector matches a Machine of the group, or would match a new one.
func (g *Group) CoveredBy(written *metav1.LabelSelector) bool {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return false
	}
	if set, exists := g.Root.CAPI.(*clusterv1.MachineSet); exists && selector.Matches(labels.Set(set.Spec.Template.Labels)) {
		return true
	}
	if machine := MachineOf(g.Root.MAPI); g.Root.MAPI != nil {
		if matches := selector.Matches(onceLaunched(machine.Labels, machine.Spec)); matches || g.Root.Kind == pair.Machine {
			return matches
		}
	}
	return slices.ContainsFunc(g.Machines(), func(p *pair.Pair) bool {
		return Object(p) != nil && selector.Matches(labels.Set(Object(p).GetLabels()))
	})
}

// onceLaunched adds the labels that Machine API takes from the instance.
func onceLaunched(own map[string]string, spec mapiv1.MachineSpec) labels.Set {
	var config struct {
		InstanceType string
		Placement    struct{ Region, AvailabilityZone string }
	}
	_ = json.Unmarshal(lo.FromPtr(spec.ProviderSpec.Value).Raw, &config) // Conversion reports what cannot be read.
	return labels.Merge(lo.OmitByValues(labels.Set{
		"machine.openshift.io/instance-type": config.InstanceType,
		"machine.openshift.io/region":        config.Placement.Region, "machine.openshift.io/zone": config.Placement.AvailabilityZone,
	}, []string{""}), own)
}

// NeverMirrored names the sets that only Cluster API has, but for those that the history knows as retired.
func (f *Fleet) NeverMirrored(ctx context.Context, groups []*Group) (names []string) {
	retired := sync.OnceValue(func() []history.Entry {
		record, _, _ := history.Fetch(ctx, f.Client, f.MAPINamespace) // Without it, the advice is given once too often.
		return lo.Filter(lo.FromPtr(record).Entries, func(e history.Entry, _ int) bool { return e.Outcome == history.Retired })
	})
	for _, g := range groups {
		if set := g.Root.CAPI; g.Root.Kind == pair.MachineSet && g.Root.MAPI == nil && pair.Present(set) && g.Root.Authority() == pair.CAPI &&
			!slices.ContainsFunc(retired(), func(e history.Entry) bool {
				return e.Name == g.Name() && !e.Ended.Before(new(set.GetCreationTimestamp()))
			}) {
			names = append(names, g.Name())
		}
	}
	return names
}

// NoMirrorAdvice is a sentence without its full stop.
func NoMirrorAdvice(set string) string {
	return "the set " + set + " has no Machine API mirror, so no Machine API health check or autoscaler sees it. To give it one, run oc handover mirror " + set
}
