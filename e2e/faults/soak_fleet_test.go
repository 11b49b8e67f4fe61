package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/pkg/lease"
	"github.com/machine-handover/machine-handover/sandbox"
)

const mostReplicas = 3

var fleetKinds = []string{history.MachineSet, history.MachineSet, history.MachineSet, history.Machine}

// fleet is one seed's subjects, and the user who keeps changing them.
type fleet struct {
	*soak
	seed   uint64
	random *rand.Rand
	// subjects has one for each of fleetKinds. One of which nothing is left is replaced.
	subjects []pair
}

// move is one action's particulars.
type move struct {
	pair
	was    history.Pair
	side   history.Side
	random *rand.Rand
}

var errNotApplicable = errors.New("not applicable")

var actions = []choice[func(context.Context, move) error]{
	{30, "request, or withdrawal", func(ctx context.Context, m move) error {
		if m.was.MAPI == nil {
			return errNotApplicable
		}
		return m.request(ctx, m.was.MAPI.Requested.Other())
	}},
	{30, "edit", func(ctx context.Context, m move) error {
		return m.annotate(ctx, m.side, oneOf(m.random, []history.Field{history.Note, history.OtherNote}))
	}},
	{16, "scaling", scale},
	{4, "deletion", func(ctx context.Context, m move) error { return m.delete(ctx, m.side) }},
	{4, "deletion of a Lease", deleteLease},
	{4, "blocker, added or removed", toggleBlocker},
}

// scale waits for the sides to agree. An edit that merely restores the merge base looks like none, to any merge.
func scale(ctx context.Context, m move) error {
	replicas := m.was.Value(m.side, history.Replicas)
	if other := m.was.On(m.side.Other()); replicas == "" || other != nil && other.Fields[history.Replicas] != replicas {
		return errNotApplicable
	}
	now, _ := strconv.Atoi(replicas)
	return m.edit(ctx, m.side, history.Replicas, strconv.Itoa((now+1+m.random.IntN(mostReplicas))%(mostReplicas+1)))
}

func deleteLease(ctx context.Context, m move) error {
	name := lease.ForMachineSet(m.subject())
	if m.Kind == history.Machine && m.Name == m.subject() {
		name = lease.ForMachine(m.Name)
	}
	return user.Delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: name}})
}

// toggleBlocker keeps to lone Machines with both sides. A blocker rightly keeps a side from being made, or a set from moving.
func toggleBlocker(ctx context.Context, m move) error {
	switch {
	case m.Kind != history.Machine || m.Name != m.subject() || m.was.Infra == nil:
		return errNotApplicable
	case m.was.Value(mapi, history.Unconvertible) != "":
		return m.edit(ctx, mapi, history.Unconvertible, "")
	}
	return m.annotate(ctx, mapi, history.Unconvertible)
}

// turn does a few things to one subject in quick succession, so that they land in the middle of each other's handovers.
func (f *fleet) turn(ctx context.Context) error {
	// Each turn draws once from the seed, so the choices of later turns do not depend on what the cluster made of this one.
	random := rand.New(rand.NewPCG(f.random.Uint64(), 0))
	pass(ctx, upTo(random, 2*time.Second))
	f.apiServerUp.RLock()
	defer f.apiServerUp.RUnlock()
	if err := f.replenish(ctx, random); err != nil {
		return err
	}
	subject := oneOf(random, f.subjects)
	for range 1 + random.IntN(4) {
		if err := errors.Join(recorder.CatchUp(ctx), f.act(ctx, subject, random)); err != nil {
			return err
		}
		pass(ctx, upTo(random, 150*time.Millisecond))
	}
	return nil
}

func (f *fleet) act(ctx context.Context, subject pair, random *rand.Rand) error {
	action, side, pairs := choose(random, actions), oneOf(random, sides), subject.history().Pairs()
	key := history.Key(subject)
	if _, exists := pairs[key]; len(pairs) > 0 && (!exists || random.IntN(2) == 0) {
		key = oneOf(random, slices.SortedFunc(maps.Keys(pairs), func(a, b history.Key) int { return cmp.Compare(a.Name, b.Name) }))
	}
	switch err := action.do(ctx, move{pair(key), pairs[key], side, random}); {
	case err == nil:
		f.note(f.seed, action.name, fmt.Sprintf("%s, %s", key, side))
	case !errors.Is(err, errNotApplicable) && !isRefusal(err):
		return fmt.Errorf("%s of %s: %w", action.name, key, err)
	}
	return nil
}

// isRefusal reports whether the server answered, and stored nothing: the object is gone, say, or its webhook is down.
func isRefusal(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && !apierrors.IsTimeout(err)
}

func (f *fleet) replenish(ctx context.Context, random *rand.Rand) error {
	for i, kind := range fleetKinds {
		if i < len(f.subjects) && f.subjects[i].isInUse() {
			continue
		}
		b := birth{kind, 1, oneOf(random, sides), oneOf(random, sides)}
		if kind == history.MachineSet {
			b.machines += random.IntN(mostReplicas)
		}
		p, err := b.create(ctx)
		if err == nil {
			f.note(f.seed, "creation", fmt.Sprintf("%s, %+v", p, b))
			err = recorder.CatchUp(ctx)
		}
		if err != nil && !isRefusal(err) {
			return err
		}
		if i == len(f.subjects) {
			f.subjects = append(f.subjects, p)
		}
		f.subjects[i] = p
	}
	return nil
}

func (p pair) isInUse() bool { return len(p.history().Pairs()) > 0 }

func (f *fleet) settle(ctx context.Context) error {
	if err := inParallel(f.subjects, func(p pair) error { return p.settle(ctx) }); err != nil {
		return fmt.Errorf("seed %d: %w", f.seed, err)
	}
	return nil
}

// handoverEnds returns the reason of the Handover condition each time that an object left Migrating.
func handoverEnds(h *history.History) (reasons []string) {
	migrating := map[types.UID]bool{}
	for _, o := range h.Changes {
		if migrating[o.UID] && o.Authority != history.Migrating {
			reasons = append(reasons, o.Handover.Reason)
		}
		migrating[o.UID] = o.Authority == history.Migrating
	}
	return reasons
}
