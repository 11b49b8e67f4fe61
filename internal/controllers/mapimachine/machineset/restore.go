package machineset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
)

func (p *pass) applies(machine mapiv1.Machine) bool { return membership.Applies(&machine, p.set) }

// admit gives the restored Machines the places that are left, and returns the members that there are afterwards.
func (p *pass) admit(ctx context.Context, counted []mapiv1.Machine) ([]mapiv1.Machine, error) {
	slices.SortStableFunc(counted, func(a, b mapiv1.Machine) int {
		return cmp.Or(trueFirst(!hasError(a), !hasError(b)), trueFirst(a.Spec.ProviderID != nil, b.Spec.ProviderID != nil))
	})
	admitted, surplus := membership.Admit(p.set, p.replicas(), lo.ToSlicePtr(counted))
	for _, machine := range admitted {
		if err := p.own(ctx, machine); err != nil {
			return counted, err
		}
	}
	for _, machine := range surplus {
		outside := machine.DeepCopy()
		role.TurnAway(outside)
		membership.Record(outside, "")
		if err := p.store.Save(ctx, machine, outside); err != nil {
			return counted, fmt.Errorf("cannot keep the Machine %s out: %w", machine.Name, err)
		}
		p.store.Event(p.set, corev1.EventTypeWarning, membership.ReasonSurplus, membership.WhySurplus(machine.Name, p.set.Name))
	}
	return slices.DeleteFunc(counted, p.applies), nil
}

// patience returns how much longer a restored set waits for its members.
func (p *pass) patience(members []mapiv1.Machine) time.Duration {
	if !role.Held(p.set) || len(members) >= p.replicas() {
		return 0
	}
	return membership.Patience(p.clock.Now(), p.restoreWait, p.set, lo.ToSlicePtr(members)...)
}

// awaitMembers ends a restored set's hold when the time has come. It needs no sync, and that write starts the next pass.
func (p *pass) awaitMembers(ctx context.Context, members []mapiv1.Machine) error {
	if wait := p.patience(members); wait > 0 {
		p.again.After(wait)
		p.store.Event(p.set, corev1.EventTypeNormal, membership.ReasonHeld, membership.WhyHeld(p.replicas(), p.restoreWait))
		return nil
	}
	lifted := p.stored.DeepCopy()
	role.Lift(lifted)
	if err := p.store.Save(ctx, p.stored, lifted); err != nil {
		return err
	}
	p.stored, p.set.ObjectMeta = lifted, lifted.ObjectMeta
	return nil
}
