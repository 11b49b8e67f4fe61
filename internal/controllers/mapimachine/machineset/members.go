package machineset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
)

func controllerOf(machine client.Object) []string { return []string{membership.ControllerOf(machine)} }

func selectorOf(set *mapiv1.MachineSet) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(&set.Spec.Selector)
	switch {
	case err != nil:
		return nil, fmt.Errorf("spec.selector is invalid: %w", err)
	case selector.Empty():
		return nil, errors.New("spec.selector is empty, and would claim every Machine: select labels of spec.template.metadata")
	case !selector.Matches(labels.Set(set.Spec.Template.Labels)):
		return nil, fmt.Errorf("spec.selector (%s) does not match spec.template.metadata.labels, so no new Machine would count: add the labels", selector)
	}
	return selector, nil
}

// membersAmong counts a Machine whichever API has authority over it.
func (p *pass) membersAmong(machines []mapiv1.Machine) []mapiv1.Machine {
	return slices.DeleteFunc(machines, func(m mapiv1.Machine) bool {
		return m.DeletionTimestamp != nil || !membership.MayBelongTo(&m, p.set) || !p.selector.Matches(labels.Set(m.Labels))
	})
}

// cachedMembers returns Machines that must not be changed.
func (p *pass) cachedMembers(ctx context.Context) ([]mapiv1.Machine, error) {
	var candidates []mapiv1.Machine
	for _, controller := range []string{string(p.set.UID), membership.NoController} {
		list := &mapiv1.MachineList{}
		if err := p.store.List(ctx, list, client.MatchingFields{membership.ControllerIndex: controller},
			client.MatchingLabelsSelector{Selector: p.selector}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		candidates = append(candidates, list.Items...)
	}
	return p.membersAmong(candidates), nil
}

// liveMembers reads the members past the cache, and then makes sure that the set still is what this pass has seen.
func (p *pass) liveMembers(ctx context.Context) ([]mapiv1.Machine, error) {
	list := &mapiv1.MachineList{}
	if err := p.store.Live.List(ctx, list, client.InNamespace(p.set.Namespace), client.MatchingLabelsSelector{Selector: p.selector}); err != nil {
		return nil, err
	}
	live := &mapiv1.MachineSet{}
	if err := p.store.Live.Get(ctx, client.ObjectKeyFromObject(p.set), live); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if live.UID != p.set.UID || live.Generation != p.set.Generation || live.DeletionTimestamp != nil || !authority.Active(live) {
		return nil, store.ErrOutdated
	}
	return p.membersAmong(list.Items), nil
}

// adoptable leaves out an orphan that is a mirror: its owner is for its authority to say.
func adoptable(machine mapiv1.Machine) bool {
	return metav1.GetControllerOfNoCopy(&machine) == nil && authority.Active(&machine)
}

func (p *pass) ownerReference() metav1.OwnerReference {
	return *metav1.NewControllerRef(p.set, mapiv1.GroupVersion.WithKind("MachineSet"))
}

func (p *pass) adopt(ctx context.Context, members []mapiv1.Machine) error {
	for i := range members {
		if adoptable(members[i]) {
			if err := p.own(ctx, &members[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// own makes a Machine a member. A mirror stays held until sync has compared it with its authority.
func (p *pass) own(ctx context.Context, machine *mapiv1.Machine) error {
	owned := machine.DeepCopy()
	owned.OwnerReferences = slices.DeleteFunc(owned.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == p.set.UID })
	owned.OwnerReferences = append(owned.OwnerReferences, p.ownerReference())
	if membership.Record(owned, p.set.Name); mapi.LeaderOf(owned) == mapi.MachineAPI {
		role.Lift(owned)
	}
	if err := p.store.Save(ctx, machine, owned); err != nil {
		return fmt.Errorf("cannot adopt the Machine %s: %w", machine.Name, err)
	}
	*machine = *owned
	return nil
}
