package mirror

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

// tendTemplates deletes the templates generated for a set that no set uses, and unpauses the one that an authority uses.
func (r *reconciler) tendTemplates(ctx context.Context, p *pair.Pair) error {
	generated, err := pair.List(ctx, r.driver.Client, p.InfraKind().NewList(), p.Facts.CAPINamespace, labels.Everything(),
		client.MatchingFields{pairwatch.GeneratedForIndex: p.Name})
	if err != nil {
		return err
	}
	for _, template := range generated {
		if p.CAPI != nil && template.GetName() == pair.InfraRef(p.CAPI).Name {
			err = r.unpauseTemplate(ctx, p, template)
		} else if p.CAPI != nil || len(template.GetOwnerReferences()) > 0 { // Else it is restored, and its set may follow.
			err = r.deleteIfUnused(ctx, p, template)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// OpenShift's controllers leave their templates paused, which keeps CAPA from reporting the capacity that scaling
// from zero needs. Ours are never paused: a template launches nothing.
func (r *reconciler) unpauseTemplate(ctx context.Context, p *pair.Pair, template client.Object) error {
	if _, paused := safety.Pause(template); !paused || p.IsMirror(pair.CAPI) {
		return nil
	}
	unpaused := pair.Copy(template)
	delete(unpaused.GetAnnotations(), clusterv1.PausedAnnotation)
	plan.ClaimTemplate(unpaused, p.Name)
	return safety.Patch(ctx, r.driver.Client, template, unpaused)
}

func (r *reconciler) deleteIfUnused(ctx context.Context, p *pair.Pair, template client.Object) error {
	for _, reader := range []client.Reader{r.driver.Client, r.driver.Live} {
		sets, err := pair.List(ctx, reader, pair.MachineSet.NewList(pair.CAPI), p.Facts.CAPINamespace, labels.Everything())
		if err != nil || slices.ContainsFunc(sets, func(set client.Object) bool { return pair.InfraRef(set).Name == template.GetName() }) {
			return err
		}
	}
	// A handover creates a template a moment before the set names it.
	live, err := pair.Observe(ctx, r.driver.Live, p.Facts, p.Kind, p.Name)
	if err != nil || live.UnderWay() || live.CAPI != nil && pair.InfraRef(live.CAPI).Name == template.GetName() {
		return err
	}
	return r.driver.Client.Delete(ctx, template, client.Preconditions{UID: new(template.GetUID())})
}
