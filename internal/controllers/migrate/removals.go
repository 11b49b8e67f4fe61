package migrate

import (
	"cmp"
	"context"
	"reflect"
	"sync"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// scale is what has been seen of a set's count.
type scale struct {
	replicas int
	// owed is by how much that has been lowered, less the members that have gone for it.
	owed int
}

// sightScale follows the count of the side that is in charge.
func (h *historian) sightScale(ctx context.Context, before, after client.Object) {
	if safety.Marked(cmp.Or(after, before)) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if after == nil {
		delete(h.scales, before.GetName())
		return
	}
	last, known := h.scales[after.GetName()]
	if !known { // A scale-down may have begun before this process did.
		members, _ := h.membersOf(ctx, sideOf(after), after.GetUID())
		last.replicas = lo.CountBy(members, pair.Present)
	}
	now := int(pair.Replicas(after))
	h.scales[after.GetName()] = scale{now, last.owed + max(0, last.replicas-now)}
}

// sightRemoval notes a member's deletion, and whether its set had asked for that.
func (h *historian) sightRemoval(ctx context.Context, before, after client.Object) {
	if !pair.Present(before) || pair.Present(after) || keys.OwningSet(before) == nil {
		return
	}
	owner := keys.OwningSet(before)
	if safety.Marked(before) || pair.ProviderID(before) == "" {
		h.note(func(*history.Record) {}) // It may have been the last that a handover left behind.
		return
	}
	removal := history.Removal{Machine: before.GetName(), At: metav1.Now().Rfc3339Copy()}
	if history.PickedByRoll(cmp.Or(after, before)) {
		h.note(func(record *history.Record) { record.AddReplacement(owner.Name, removal) })
		return
	}
	members, err := h.membersOf(ctx, sideOf(before), owner.UID)
	if err != nil {
		return
	}
	left := lo.CountBy(members, func(m client.Object) bool { return pair.Present(m) && m.GetUID() != before.GetUID() })
	if set, _ := pair.Get(ctx, h.cache, before.GetNamespace(), owner.Name, pair.MachineSet.New(sideOf(before))); !pair.Present(set) {
		return // It goes with its set, which verify sees for itself.
	}
	wanted := h.wanted(ctx, owner.Name)
	// The set's lower count comes by another watch, and may be a moment behind. So this is judged when it is stored.
	scaled := sync.OnceValue(func() bool {
		return left >= min(wanted, h.wanted(context.WithoutCancel(ctx), owner.Name)) && h.payOwed(owner.Name)
	})
	h.note(func(record *history.Record) {
		list := lo.Ternary(scaled(), &record.ScaledAway, &record.Losses)
		*list = append(*list, removal)
	})
}

// sightRoll also ends a roll that ended while this process was down. Only a retired set has its roll in Cluster API.
func (h *historian) sightRoll(_ context.Context, before, after client.Object) {
	set, roll, now := cmp.Or(after, before), history.RollOf(after), metav1.Now().Rfc3339Copy()
	side, first := pair.CAPI, false
	if sideOf(set) == pair.MAPI {
		side, first = mapi.LeaderOf(set), before == nil
	}
	if first || !reflect.DeepEqual(history.RollOf(before), roll) {
		h.note(func(record *history.Record) { record.AddRoll(set.GetName(), side, roll, now) })
	}
}

// payOwed is false for a member that was surplus although the count never fell, as when a set has adopted a stranger.
func (h *historian) payOwed(set string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.scales[set]
	if last.owed > 0 {
		h.scales[set] = scale{last.replicas, last.owed - 1}
	}
	return last.owed > 0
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

func (h *historian) membersOf(ctx context.Context, side pair.Side, set types.UID) ([]client.Object, error) {
	return pair.List(ctx, h.cache, pair.Machine.NewList(side), h.namespaces[side], labels.Everything(),
		client.MatchingFields{membership.ControllerIndex: string(set)}, client.UnsafeDisableDeepCopy)
}

func sideOf(obj client.Object) pair.Side {
	switch obj.(type) {
	case *mapiv1.Machine, *mapiv1.MachineSet:
		return pair.MAPI
	}
	return pair.CAPI
}
