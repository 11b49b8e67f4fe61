package machineset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// maxStep bounds the Machines created or deleted in one pass, and so how long a pause waits to be acknowledged.
const maxStep = 25

const suffixLength = 5

func (p *pass) replicas() int { return max(0, int(ptr.Deref(p.set.Spec.Replicas, 1))) }

func (p *pass) needsWork(members []mapiv1.Machine) bool {
	return role.Held(p.set) || p.offTarget(members) || slices.ContainsFunc(members, adoptable) || slices.ContainsFunc(members, p.applies)
}

func (p *pass) offTarget(members []mapiv1.Machine) bool {
	return len(members) < p.replicas() || p.surplus(members) > 0
}

// surplus leaves out unowned mirrors. They hold back a launch, but nothing is deleted until sync says whose they are.
func (p *pass) surplus(members []mapiv1.Machine) int {
	return lo.CountBy(members, func(m mapiv1.Machine) bool { return !membership.IsUnownedMirror(&m) }) - p.replicas()
}

// scale trusts no cache, so it needs no memory of its own creations and deletions.
func (p *pass) scale(ctx context.Context) error {
	if !authority.Active(p.stored) {
		if err := p.saveStatus(ctx); err != nil {
			return err
		}
	}
	members, err := p.liveMembers(ctx)
	if err != nil {
		return err
	}
	if members, err = p.admit(ctx, members); err == nil && role.Held(p.set) {
		return errors.Join(p.awaitMembers(ctx, members), p.count(ctx, members))
	}
	if err == nil {
		err = p.adopt(ctx, members)
	}
	if err == nil {
		members, err = p.resize(ctx, members)
	}
	if err != nil && !errors.Is(err, store.ErrOutdated) {
		p.store.Event(p.set, corev1.EventTypeWarning, "ReconcileError", err.Error())
	}
	if p.offTarget(members) {
		p.again.After(time.Millisecond)
	}
	return errors.Join(err, p.count(ctx, members))
}

// resize returns the members that there are afterwards, also with an error.
func (p *pass) resize(ctx context.Context, members []mapiv1.Machine) ([]mapiv1.Machine, error) {
	for range min(p.replicas()-len(members), maxStep) {
		machine := p.newMachine()
		if err := p.store.Create(ctx, machine); err != nil {
			return members, fmt.Errorf("cannot create a Machine: %w", err)
		}
		log.FromContext(ctx).Info("Created a Machine", "machine", machine.Name)
		members = append(members, *machine)
	}

	slices.SortFunc(members, deletionOrder(mapiv1.MachineSetDeletePolicy(p.set.Spec.DeletePolicy)))
	for range min(p.surplus(members), maxStep) {
		machine := &members[0]
		if err := p.store.Delete(ctx, machine, client.Preconditions{UID: &machine.UID}); apierrors.IsConflict(err) {
			return members, store.ErrOutdated
		} else if client.IgnoreNotFound(err) != nil {
			return members, fmt.Errorf("cannot delete the Machine %s: %w", machine.Name, err)
		}
		log.FromContext(ctx).Info("Deleted a Machine", "machine", machine.Name)
		members = members[1:]
	}
	return members, nil
}

func (p *pass) newMachine() *mapiv1.Machine {
	template := p.set.Spec.Template.DeepCopy()
	machine := &mapiv1.Machine{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.set.Namespace, GenerateName: p.set.Name + "-", Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: []metav1.OwnerReference{p.ownerReference()},
		},
		Spec: template.Spec,
	}
	// The record has the Machine's name in it, so that is chosen here, in the way that the API server would.
	machine.Name = machine.GenerateName[:min(len(machine.GenerateName), validation.DNS1123LabelMaxLength-suffixLength)] + rand.String(suffixLength)
	membership.Record(machine, p.set.Name)
	machine.Spec.ProviderID = nil // A template pasted from a Machine must not make all members claim its instance.
	if mapi.StateOf(machine).Requested == mapi.MachineAPI {
		machine.Finalizers = []string{mapiv1.MachineFinalizer} // It saves a write.
	}
	return machine
}

// deletionOrder puts first the Machine that should go first: those marked or failed, and then as the policy says.
func deletionOrder(policy mapiv1.MachineSetDeletePolicy) func(a, b mapiv1.Machine) int {
	return func(a, b mapiv1.Machine) int {
		var byPolicy int
		switch policy {
		case mapiv1.OldestMachineSetDeletePolicy:
			byPolicy = a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
		case mapiv1.NewestMachineSetDeletePolicy:
			byPolicy = b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
		default:
			byPolicy = trueFirst(a.Status.NodeRef == nil, b.Status.NodeRef == nil)
		}
		return cmp.Or(trueFirst(!membership.IsUnownedMirror(&a), !membership.IsUnownedMirror(&b)),
			trueFirst(isAnnotated(a), isAnnotated(b)), trueFirst(hasError(a), hasError(b)), byPolicy, cmp.Compare(a.Name, b.Name))
	}
}

func isAnnotated(m mapiv1.Machine) bool { return keys.HasMAPIDeleteMark(m.Annotations) }

func hasError(m mapiv1.Machine) bool {
	return m.Status.ErrorReason != nil || m.Status.ErrorMessage != nil
}

func trueFirst(a, b bool) int { return lo.Ternary(a, 0, 1) - lo.Ternary(b, 0, 1) }
