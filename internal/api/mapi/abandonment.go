package mapi

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/lease"
)

// WhyAbandoned is the cause given for rolling back an abandoned handover.
const WhyAbandoned = "nobody has held the Lease for a lease duration; check that migrate is running"

// Abandonment tells when migrate has walked away from an unfinished handover. Use one for each kind.
type Abandonment struct {
	leases   client.Reader
	observer *lease.Observer
	clock    clock.PassiveClock

	mu    sync.Mutex
	since map[string]time.Time
}

// NewAbandonment returns an Abandonment that reads Leases from the given reader.
func NewAbandonment(leases client.Reader, clock clock.PassiveClock) *Abandonment {
	return &Abandonment{leases: leases, observer: lease.NewObserver(clock), clock: clock, since: map[string]time.Time{}}
}

// Remaining is called for an object in an unfinished handover. It returns zero if that handover is abandoned, and
// otherwise when to ask again.
func (a *Abandonment) Remaining(ctx context.Context, obj client.Object) (time.Duration, error) {
	held := &coordinationv1.Lease{}
	if err := a.leases.Get(ctx, LeaseKey(obj), held); apierrors.IsNotFound(err) {
		held = nil
	} else if err != nil {
		return 0, err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	since, known := a.since[obj.GetName()]
	// A holder that is seen alive restarts the wait, so that deleting its Lease does not end the handover.
	if holder, _ := a.observer.Held(held); !known || holder != "" {
		since = a.clock.Now()
		a.since[obj.GetName()] = since
	}
	return a.observer.UntilAbandoned(held, since), nil
}

// Forget is called when the named object is gone or no longer in a handover.
func (a *Abandonment) Forget(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.since, name)
}
