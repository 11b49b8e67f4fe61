package fleet

import (
	"context"
	"fmt"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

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
	return g.Root.MAPI != nil && g.Root.MAPI.GetAnnotations()["machine.openshift.io/cluster-api-autoscaler-node-group-max-size"] != ""
}

// HealthChecks names the Machine API health checks that cover a Machine of the group, as far as the user may see them.
func (f *Fleet) HealthChecks(ctx context.Context, g *Group) ([]string, error) {
	checks, err := pair.List(ctx, f.cache, &mapiv1.MachineHealthCheckList{}, f.MAPINamespace, labels.Everything())
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("looking for health checks: %w", err)
	}
	var names []string
	for _, check := range checks {
		selector, err := metav1.LabelSelectorAsSelector(&check.(*mapiv1.MachineHealthCheck).Spec.Selector)
		if err == nil && slices.ContainsFunc(g.Machines(), func(p *pair.Pair) bool {
			return p.MAPI != nil && selector.Matches(labels.Set(p.MAPI.GetLabels()))
		}) {
			names = append(names, check.GetName())
		}
	}
	slices.Sort(names)
	return names, nil
}
