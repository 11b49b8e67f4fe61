// Package leaseguard holds the leader Leases of OpenShift's own controllers, so that those cannot run beside ours.
//
// All our processes and replicas hold these Leases under one identity, and never release them. They elect their own
// leaders elsewhere. So a restart or a failover neither waits here nor leaves an opening for a stock candidate.
package leaseguard

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// OpenShift's own timings, which ride out a restart of the API server.
const (
	leaseDuration = 137 * time.Second
	renewDeadline = 107 * time.Second
	renewInterval = 26 * time.Second
)

// HeldError reports a Lease whose holder is not us, and may still be acting.
type HeldError struct {
	Lease  types.NamespacedName
	Holder string
}

func (e *HeldError) Error() string {
	return fmt.Sprintf("the stock Lease %s is held by %s: stop that controller, as oc handover install does", e.Lease, e.Holder)
}

// Guard holds a group of stock Leases, all or none: holding some would stop stock controllers that nobody replaces.
// It is not safe for concurrent use.
//
// client-go's elector does not fit. It takes a Lease while the last holder may still act, and keeps leading until its
// deadline after it has seen another holder.
type Guard struct {
	client   coordinationclient.LeasesGetter
	keys     []types.NamespacedName
	observer *lease.Observer
	// rivals has each Lease as last seen in other hands. Deleting a Lease does not stop its holder.
	rivals  map[types.NamespacedName]*coordinationv1.Lease
	renewed time.Time
}

// NewGuard returns a Guard for the named Leases.
func NewGuard(client coordinationclient.LeasesGetter, keys []types.NamespacedName) *Guard {
	return &Guard{
		client:   client,
		keys:     keys,
		observer: lease.NewObserver(clock.RealClock{}),
		rivals:   map[types.NamespacedName]*coordinationv1.Lease{},
	}
}

// Acquire takes or renews all the Leases, creating those that are missing. It does not wait: if any is in other hands
// it writes nothing, and returns a *HeldError for each.
func (g *Guard) Acquire(ctx context.Context) error {
	started := time.Now()
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	if err := retry.OnError(retry.DefaultBackoff, raced, func() error { return g.acquireOnce(ctx) }); err != nil {
		return err
	}
	g.renewed = started
	return nil
}

// Keep renews what Acquire took. It returns nil when ctx ends, and an error as soon as the caller must stop acting.
func (g *Guard) Keep(ctx context.Context) error {
	for {
		deadline := g.renewed.Add(renewDeadline)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(min(renewInterval, time.Until(deadline))):
		}
		attempt, cancel := context.WithDeadline(ctx, deadline)
		err := g.Acquire(attempt)
		cancel()

		switch _, taken := errors.AsType[*HeldError](err); {
		case err == nil, ctx.Err() != nil:
		case taken:
			return err
		case !time.Now().Before(deadline):
			return fmt.Errorf("the stock Leases were not renewed for %s, so stock may be about to take over: %w", renewDeadline, err)
		default:
			klog.FromContext(ctx).Error(err, "Cannot renew the stock Leases")
		}
	}
}

func (g *Guard) acquireOnce(ctx context.Context) error {
	var leases []*coordinationv1.Lease
	var obstacles []error
	for _, key := range g.keys {
		current, err := g.readIfFree(ctx, key)
		leases, obstacles = append(leases, current), append(obstacles, err)
	}
	if err := errors.Join(obstacles...); err != nil {
		return err
	}
	for _, current := range leases {
		if err := g.claim(ctx, current); err != nil {
			return fmt.Errorf("writing the stock Lease %s/%s: %w", current.Namespace, current.Name, err)
		}
	}
	return nil
}

func (g *Guard) readIfFree(ctx context.Context, key types.NamespacedName) (*coordinationv1.Lease, error) {
	current, err := g.client.Leases(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		current = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	case err != nil:
		return nil, fmt.Errorf("reading the stock Lease %s: %w", key, err)
	case ptr.Deref(current.Spec.HolderIdentity, stockcontrollers.Holder) == stockcontrollers.Holder:
		delete(g.rivals, key)
	default:
		g.rivals[key] = withOverrun(current)
	}
	if holder, _ := g.observer.Held(g.rivals[key]); holder != "" {
		return nil, &HeldError{Lease: key, Holder: holder}
	}
	return current, nil
}

// withOverrun lengthens a Lease by a sixth. A stock leader with a 120 s Lease acts for up to 133 s after it renews.
func withOverrun(held *coordinationv1.Lease) *coordinationv1.Lease {
	held = held.DeepCopy()
	seconds := ptr.Deref(held.Spec.LeaseDurationSeconds, 0)
	held.Spec.LeaseDurationSeconds = new(seconds + (seconds+5)/6)
	return held
}

func (g *Guard) claim(ctx context.Context, current *coordinationv1.Lease) (err error) {
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&current.Spec)
	record.RenewTime = metav1.Now()
	record.LeaseDurationSeconds = int(leaseDuration / time.Second)
	if record.HolderIdentity != stockcontrollers.Holder {
		record.HolderIdentity, record.AcquireTime = stockcontrollers.Holder, record.RenewTime
		record.LeaderTransitions++
	}
	current.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(record)

	if leases := g.client.Leases(current.Namespace); current.ResourceVersion == "" {
		_, err = leases.Create(ctx, current, metav1.CreateOptions{})
	} else {
		_, err = leases.Update(ctx, current, metav1.UpdateOptions{})
	}
	return err
}
