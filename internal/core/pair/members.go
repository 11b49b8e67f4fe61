package pair

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/membership"
)

// Selector returns the labels that the set on that side selects: nothing if it is absent or its selector invalid.
func (p *Pair) Selector(side Side) labels.Selector {
	var written *metav1.LabelSelector
	switch set := p.On(side).(type) {
	case *mapiv1.MachineSet:
		written = &set.Spec.Selector
	case *clusterv1.MachineSet:
		written = &set.Spec.Selector
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil || selector.Empty() {
		return labels.Nothing()
	}
	return selector
}

// Counts reports whether the set on that side would count the Machine as one of its replicas.
func (p *Pair) Counts(side Side, machine client.Object) bool {
	if machine == nil || p.On(side) == nil {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(machine)
	belongs := owner == nil || owner.UID == p.On(side).GetUID()
	if side == MAPI {
		belongs = membership.MayBelongTo(machine, p.MAPI)
	}
	return belongs && p.Selector(side).Matches(labels.Set(machine.GetLabels()))
}

// ReadMembers fills Members with the Machines that either side of a set counts, and their counterparts.
func (p *Pair) ReadMembers(ctx context.Context, reader client.Reader) error {
	return p.readCounted(ctx, reader, func(side Side) ([]client.Object, error) {
		return List(ctx, reader, Machine.NewList(side), p.Namespace(side), p.Selector(side))
	})
}

// ReadIndexedMembers is ReadMembers for a cache with membership.ControllerIndex. It does not pass over the whole fleet.
func (p *Pair) ReadIndexedMembers(ctx context.Context, cache client.Reader) error {
	return p.readCounted(ctx, cache, func(side Side) ([]client.Object, error) {
		if p.On(side) == nil {
			return nil, nil
		}
		under := func(controller string) ([]client.Object, error) {
			return List(ctx, cache, Machine.NewList(side), p.Namespace(side), p.Selector(side),
				client.MatchingFields{membership.ControllerIndex: controller}, client.UnsafeDisableDeepCopy)
		}
		owned, ownedErr := under(string(p.On(side).GetUID()))
		orphans, orphansErr := under(membership.NoController)
		return append(owned, orphans...), errors.Join(ownedErr, orphansErr)
	})
}

func (p *Pair) readCounted(ctx context.Context, reader client.Reader, candidates func(Side) ([]client.Object, error)) error {
	if err := p.readMembers(ctx, reader, p.Counts, candidates); err != nil {
		return err
	}
	for _, member := range p.Members {
		// One side can count a Machine that belongs elsewhere.
		if !member.HasOwningSet() || member.SetName() != p.Name {
			if err := member.readSet(ctx, reader); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Pair) readOwnedMembers(ctx context.Context, reader client.Reader) error {
	owned := func(_ Side, machine client.Object) bool {
		return slices.ContainsFunc(machine.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return ref.Kind == string(MachineSet) && ref.Name == p.Name
		})
	}
	return p.readMembers(ctx, reader, owned, func(side Side) ([]client.Object, error) {
		return List(ctx, reader, Machine.NewList(side), p.Namespace(side), labels.Everything())
	})
}

func (p *Pair) readMembers(ctx context.Context, reader client.Reader, belongs func(Side, client.Object) bool, candidates func(Side) ([]client.Object, error)) error {
	members := map[string]*Pair{}
	for _, side := range Sides {
		machines, err := candidates(side)
		if err != nil {
			return err
		}
		for _, machine := range machines {
			if name := machine.GetName(); belongs(side, machine) {
				members[name] = cmp.Or(members[name], &Pair{Kind: Machine, Name: name, Facts: p.Facts, Set: p, Recorded: p.Name})
				members[name].put(side, machine)
			}
		}
	}

	p.Members = make([]*Pair, 0, len(members))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		member := members[name]
		p.Members = append(p.Members, member)
		if member.MAPI != nil && member.CAPI != nil {
			continue
		}
		// Only a member without a counterpart is read in full, so that the cause can be named.
		for _, side := range Sides {
			if err := member.ReadSide(ctx, reader, side); err != nil {
				return err
			}
		}
	}
	return nil
}
