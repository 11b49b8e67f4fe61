package lease

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	// A step is shown once it has lasted this long. Quicker ones are not worth a write.
	slowStep = time.Second
	// How often each held Lease is checked for a due renewal or a slow step.
	tick           = slowStep / 4
	releaseTimeout = 5 * time.Second
)

// Config describes a Manager.
type Config struct {
	Client    coordinationclient.LeasesGetter
	Namespace string
	// Identity is unique to this process.
	Identity string
	// Duration is how long a hold outlives its last renewal: whole seconds, at least one.
	Duration time.Duration
	// Observer is optional. One that a watch feeds lets a standby process take over sooner.
	Observer *Observer
	// Cached is optional, and saves a read before each hold. It returns a copy of the named Lease from a cache, or nil if
	// that has none. The answer may be out of date.
	Cached func(ctx context.Context, name string) *coordinationv1.Lease
	// Clock is optional.
	Clock clock.WithTicker
	// OnTakeover, if set, is called after a Lease was taken from a holder that let it expire.
	OnTakeover func(name, previousHolder string)
}

// Claim is one piece of work under a Lease. Claims of one Manager share a Lease and run side by side.
type Claim struct {
	// Lease is the name of the Lease.
	Lease string
	// Owner, if set, owns the Lease, so that the two are deleted together.
	Owner *metav1.OwnerReference
	// ID tells this claim from the others on the Lease.
	ID string
	// Purpose is shown in brackets after the holder's identity.
	Purpose string
}

// HeldError reports that another process holds the Lease.
type HeldError struct {
	Lease, Holder string
	// Remaining is the time until the hold expires, unless it is renewed.
	Remaining time.Duration
}

func (e *HeldError) Error() string { return fmt.Sprintf("Lease %s is held by %s", e.Lease, e.Holder) }

// ErrStopped is returned by Acquire once the Manager has shut down.
var ErrStopped = errors.New("the lease manager has stopped")

// Manager holds Leases for one process. It is safe for concurrent use.
type Manager struct {
	config Config

	mu      sync.Mutex
	holds   map[string]*hold
	stopped bool
}

// NewManager returns a Manager. Its Leases are renewed only while Start runs.
func NewManager(config Config) (*Manager, error) {
	if config.Client == nil || config.Namespace == "" || config.Identity == "" {
		return nil, errors.New("a lease manager needs a client, a namespace and an identity")
	}
	if config.Duration < time.Second || config.Duration%time.Second != 0 {
		return nil, fmt.Errorf("lease duration %s cannot be stored in a Lease: give whole seconds, at least 1s", config.Duration)
	}
	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	if config.Observer == nil {
		config.Observer = NewObserver(config.Clock)
	}
	return &Manager{config: config, holds: map[string]*hold{}}, nil
}

// Acquire takes the claim's Lease, or joins this Manager's hold on it. It does not wait for another holder: it returns
// a *HeldError. Repeating it costs no request while the hold is fresh, so call it before each piece of work.
func (m *Manager) Acquire(ctx context.Context, claim Claim) error {
	h := m.lock(claim.Lease, true)
	if h == nil {
		return ErrStopped
	}
	defer m.unlock(h)
	return h.join(ctx, claim)
}

// Report records the step that a claim has reached. The Lease shows it if it lasts.
func (m *Manager) Report(claim Claim, step, waitingFor string) {
	if h := m.lock(claim.Lease, false); h != nil {
		defer m.unlock(h)
		h.report(claim.ID, step, waitingFor)
	}
}

// Release ends a claim, if it stands. Ending the last one frees the Lease and leaves the outcome on it.
// After an error the Lease is no longer renewed, and Start keeps trying to free it.
func (m *Manager) Release(ctx context.Context, claim Claim, outcome string) error {
	h := m.lock(claim.Lease, false)
	if h == nil {
		return nil
	}
	defer m.unlock(h)
	return h.leave(ctx, claim.ID, outcome)
}

// Start renews the held Leases until ctx ends, and then releases them all.
func (m *Manager) Start(ctx context.Context) error {
	ticker := m.config.Clock.NewTicker(tick)
	defer ticker.Stop()
	var running sync.WaitGroup
	for {
		select {
		case <-ctx.Done():
			running.Wait()
			m.releaseAll(ctx)
			return nil
		case <-ticker.C():
			for _, h := range m.snapshot() {
				// A hold that is busy with a slow request must not delay the others.
				if h.mu.TryLock() {
					running.Go(func() { m.maintain(ctx, h) })
				}
			}
		}
	}
}

func (m *Manager) maintain(ctx context.Context, h *hold) {
	defer m.unlock(h)
	if err := h.maintain(ctx); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot keep the Lease up to date", "lease", h.name)
	}
}

func (m *Manager) releaseAll(ctx context.Context) {
	m.mu.Lock()
	m.stopped = true
	m.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	var running sync.WaitGroup
	for _, h := range m.snapshot() {
		running.Go(func() {
			h.mu.Lock()
			clear(h.claims)
			h.outcome = "Interrupted: " + m.config.Identity + " shut down"
			m.maintain(ctx, h)
		})
	}
	running.Wait()
}

func (m *Manager) snapshot() []*hold {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.holds))
}

// lock returns the named hold, locked, or nil if there is none to be had.
func (m *Manager) lock(name string, create bool) *hold {
	for {
		m.mu.Lock()
		h := m.holds[name]
		if h == nil && create && !m.stopped {
			h = newHold(&m.config, name)
			m.holds[name] = h
		}
		m.mu.Unlock()
		if h == nil {
			return nil
		}
		h.mu.Lock()
		if !h.retired {
			return h
		}
		h.mu.Unlock()
	}
}

// unlock also retires a hold that has nothing left to do.
func (m *Manager) unlock(h *hold) {
	defer h.mu.Unlock()
	if !h.retired && h.idle() {
		h.retired = true
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.holds, h.name)
	}
}
