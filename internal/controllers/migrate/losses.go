package migrate

import (
	"context"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// sightLoss notes a member whose deletion leaves its set short.
func (h *historian) sightLoss(ctx context.Context, before, after client.Object) {
	if !pair.Present(before) || pair.Present(after) || safety.Marked(before) || pair.ProviderID(before) == "" {
		return
	}
	owner, side := keys.OwningSet(before), pair.CAPI
	if owner == nil {
		return
	}
	if _, ofMAPI := before.(*mapiv1.Machine); ofMAPI {
		side = pair.MAPI
	}
	members, err := pair.List(ctx, h.cache, pair.Machine.NewList(side), before.GetNamespace(), labels.Everything(),
		client.MatchingFields{keys.ControllerIndex: string(owner.UID)}, client.UnsafeDisableDeepCopy)
	left := lo.CountBy(members, func(m client.Object) bool { return pair.Present(m) && m.GetUID() != before.GetUID() })
	if err != nil || left >= h.wanted(ctx, owner.Name) {
		return
	}
	loss := history.Loss{Machine: before.GetName(), At: metav1.Now().Rfc3339Copy()}
	h.note(func(record *history.Record) {
		// The set's lower count comes by another watch, and may have been a moment behind.
		if left < h.wanted(context.WithoutCancel(ctx), owner.Name) {
			record.Losses = append(record.Losses, loss)
		}
	})
}

// wanted returns the lower of a set's two counts, or 0 if it is going.
func (h *historian) wanted(ctx context.Context, name string) int {
	var counts []int
	for side, namespace := range h.namespaces {
		if set, _ := pair.Get(ctx, h.cache, namespace, name, pair.MachineSet.New(side)); pair.Present(set) {
			counts = append(counts, int(pair.Replicas(set)))
		}
	}
	return lo.Min(counts)
}
