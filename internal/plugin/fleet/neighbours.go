package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// GitOpsTool names the tool that applies the group's Machine API object from Git, or returns "".
func (g *Group) GitOpsTool() string {
	if g.Root.MAPI == nil {
		return ""
	}
	labels, annotations := g.Root.MAPI.GetLabels(), g.Root.MAPI.GetAnnotations()
	switch {
	case annotations["argocd.argoproj.io/tracking-id"] != "", labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD"
	case labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	}
	return ""
}

// Autoscaled reports whether a MachineAutoscaler has given the Machine API set its limits.
func (g *Group) Autoscaled() bool {
	return g.Root.MAPI != nil && keys.Autoscaled(g.Root.MAPI.GetAnnotations())
}

// HookOwners names those who have a lifecycle hook on the group's Machines or in its template.
func (g *Group) HookOwners() []string {
	var owners []string
	for _, p := range g.Pairs() {
		var hooks mapiv1.LifecycleHooks
		switch obj := p.MAPI.(type) {
		case *mapiv1.Machine:
			hooks = obj.Spec.LifecycleHooks
		case *mapiv1.MachineSet:
			hooks = obj.Spec.Template.Spec.LifecycleHooks
		}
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
	var machines []labels.Set
	if set, exists := g.Root.CAPI.(*clusterv1.MachineSet); exists {
		machines = append(machines, set.Spec.Template.Labels)
	}
	for _, p := range g.Machines() {
		machines = append(machines, Object(p).GetLabels())
	}
	var covering []*mapiv1.MachineHealthCheck
	for _, obj := range checks {
		check := obj.(*mapiv1.MachineHealthCheck)
		selector, err := metav1.LabelSelectorAsSelector(&check.Spec.Selector)
		if err == nil && slices.ContainsFunc(machines, func(l labels.Set) bool { return selector.Matches(l) }) {
			covering = append(covering, check)
		}
	}
	slices.SortFunc(covering, func(a, b *mapiv1.MachineHealthCheck) int { return strings.Compare(a.Name, b.Name) })
	return covering, nil
}
