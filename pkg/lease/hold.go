package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
)

// hold is one process's view of one Lease. Its methods need mu held.
type hold struct {
	config *Config
	name   string

	mu      sync.Mutex
	retired bool
	claims  map[string]*progress
	owner   *metav1.OwnerReference
	outcome string
	// stored is the Lease as we last wrote it, or nil if it must be read.
	stored *coordinationv1.Lease
	// ours is set while the Lease may name us, which includes after a write whose reply was lost.
	ours    bool
	renewed time.Time
	shown   display
	// showedStep is set once this hold has shown a step.
	showedStep bool
}

type progress struct {
	purpose, step, waitingFor string
	since                     time.Time
}

// display is what a reader of the Lease sees.
type display struct{ holder, step, waitingFor string }

func newHold(config *Config, name string) *hold {
	return &hold{config: config, name: name, claims: map[string]*progress{}}
}

func (h *hold) idle() bool { return len(h.claims) == 0 && !h.ours }

func (h *hold) join(ctx context.Context, claim Claim) error {
	known := h.claims[claim.ID] != nil
	if !known {
		h.claims[claim.ID] = &progress{}
	}
	h.claims[claim.ID].purpose = claim.Purpose
	if claim.Owner != nil {
		h.owner = claim.Owner
	}
	if h.stored != nil && h.config.Clock.Since(h.renewed) < h.config.Duration*2/3 {
		return nil
	}
	if !h.ours && h.config.Cached != nil {
		// Only a free Lease is taken on the cache's word, since then a write follows that the server can refuse.
		if cached := cmp.Or(h.config.Cached(ctx, h.name), h.blank()); ptr.Deref(cached.Spec.HolderIdentity, "") == "" {
			h.stored = cached
		}
	}
	err := h.store(ctx)
	if err != nil && !known {
		delete(h.claims, claim.ID)
	}
	return err
}

func (h *hold) report(id, step, waitingFor string) {
	if p := h.claims[id]; p != nil {
		if p.step != step {
			p.step, p.since = step, h.config.Clock.Now()
		}
		p.waitingFor = waitingFor
	}
}

func (h *hold) leave(ctx context.Context, id, outcome string) error {
	if h.claims[id] == nil {
		return nil
	}
	delete(h.claims, id)
	h.outcome = outcome
	if len(h.claims) > 0 {
		return nil
	}
	return h.maintain(ctx)
}

// due reports whether the Lease needs a write. Only a hold's first slow step gets one of its own, and later ones go
// with the renewals: steps are slow when the API server is, and that is no time to add to its load.
func (h *hold) due() bool {
	want := h.display()
	return len(h.claims) == 0 || want.holder != h.shown.holder || want.step != "" && !h.showedStep ||
		h.config.Clock.Since(h.renewed) >= h.renewEvery()
}

// renewEvery is bounded because a renewal also restores a Lease that was deleted, and an observer that finds none can
// only assume the default duration.
func (h *hold) renewEvery() time.Duration { return min(h.config.Duration, DefaultDuration) / 3 }

func (h *hold) maintain(ctx context.Context) error {
	if !h.ours || !h.due() {
		return nil
	}
	err := h.store(ctx)
	if _, lost := errors.AsType[*HeldError](err); lost {
		return nil // The next Acquire tells the claimant.
	}
	return err
}

func (h *hold) display() display {
	if len(h.claims) == 0 {
		return display{}
	}
	var purposes []string
	var slowest *progress
	for _, id := range slices.Sorted(maps.Keys(h.claims)) {
		p := h.claims[id]
		if p.purpose != "" {
			purposes = append(purposes, p.purpose)
		}
		if p.step != "" && h.config.Clock.Since(p.since) >= slowStep && (slowest == nil || p.since.Before(slowest.since)) {
			slowest = p
		}
	}
	d := display{holder: h.config.Identity}
	if slices.Sort(purposes); len(purposes) > 0 {
		d.holder += " (" + strings.Join(slices.Compact(purposes), ", ") + ")"
	}
	if slowest != nil {
		d.step, d.waitingFor = slowest.step, slowest.waitingFor
	}
	return d
}

// store makes the Lease say what the claims do: held if there are any, else free.
func (h *hold) store(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.config.Duration)
	defer cancel()
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	err := retry.OnError(retry.DefaultRetry, raced, func() error { return h.storeOnce(ctx) })
	if _, held := errors.AsType[*HeldError](err); err != nil && !held {
		return fmt.Errorf("writing Lease %s: %w", h.name, err)
	}
	return err
}

func (h *hold) storeOnce(ctx context.Context) error {
	lease, err := h.current(ctx)
	if err != nil {
		return err
	}
	want, now := h.display(), h.config.Clock.Now()
	previous := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec).HolderIdentity
	mine := previous == h.config.Identity || strings.HasPrefix(previous, h.config.Identity+" (")
	if !mine {
		h.ours = false
		if want.holder == "" {
			return nil
		}
		if holder, remaining := h.config.Observer.Held(lease); holder != "" {
			return &HeldError{Lease: h.name, Holder: holder, Remaining: remaining}
		}
	}

	h.render(lease, want, now, !mine)
	h.ours = true
	if leases := h.config.Client.Leases(h.config.Namespace); lease.ResourceVersion == "" {
		lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	h.shown, h.renewed, h.ours = want, now, want.holder != ""
	h.showedStep = h.ours && (h.showedStep || want.step != "")
	if h.ours {
		h.stored = lease
	}
	if !mine && previous != "" && h.config.OnTakeover != nil {
		h.config.OnTakeover(h.name, previous)
	}
	return nil
}

// current hands over the Lease for one attempt to write it: after a failure the next attempt reads it afresh.
func (h *hold) current(ctx context.Context) (*coordinationv1.Lease, error) {
	if lease := h.stored; lease != nil {
		h.stored = nil
		return lease, nil
	}
	lease, err := h.config.Client.Leases(h.config.Namespace).Get(ctx, h.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return h.blank(), nil
	}
	return lease, err
}

func (h *hold) blank() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: h.config.Namespace, Name: h.name}}
}

// render uses resourcelock's record but not its LeaseLock, which can set neither an owner nor annotations.
func (h *hold) render(lease *coordinationv1.Lease, want display, now time.Time, acquiring bool) {
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	if acquiring {
		record.AcquireTime = metav1.NewTime(now)
		if lease.ResourceVersion != "" {
			record.LeaderTransitions++
		}
	}
	record.HolderIdentity = want.holder
	record.RenewTime = metav1.NewTime(now)
	record.LeaseDurationSeconds = int(h.config.Duration / time.Second)
	lease.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(record)

	if h.owner != nil {
		lease.OwnerReferences = []metav1.OwnerReference{*h.owner}
	}
	setOrDelete(&lease.Labels, StepLabel, want.step)
	setOrDelete(&lease.Annotations, WaitingForAnnotation, want.waitingFor)
	if h.outcome != "" {
		setOrDelete(&lease.Annotations, OutcomeAnnotation, h.outcome)
	}
}

func setOrDelete(m *map[string]string, key, value string) {
	if value == "" {
		delete(*m, key)
		return
	}
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[key] = value
}
