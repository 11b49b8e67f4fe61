package lease

import (
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// DefaultDuration is assumed for a Lease that does not exist or states no duration.
const DefaultDuration = 15 * time.Second

// Observer remembers when it saw each Lease change. It is safe for concurrent use.
type Observer struct {
	clock clock.PassiveClock

	mu   sync.Mutex
	seen map[types.NamespacedName]sighting
}

type sighting struct {
	holder  string
	renewed time.Time // on the holder's clock: only ever compared for equality
	at      time.Time
}

// NewObserver returns an Observer that times expiry on the given clock.
func NewObserver(clock clock.PassiveClock) *Observer {
	return &Observer{clock: clock, seen: map[types.NamespacedName]sighting{}}
}

// Held returns the Lease's live holder and how long that hold lasts unless it is renewed.
// The holder is empty if the Lease is nil, free or expired.
func (o *Observer) Held(lease *coordinationv1.Lease) (holder string, remaining time.Duration) {
	if lease == nil {
		return "", 0
	}
	seen := o.observe(lease)
	remaining = seen.at.Add(durationOf(lease)).Sub(o.clock.Now())
	if seen.holder == "" || remaining <= 0 {
		return "", 0
	}
	return seen.holder, remaining
}

// UntilAbandoned returns how long it takes, if nothing changes, until the Lease has had no live holder for a whole
// lease duration; zero if that is so now. Time before since, when the caller first saw work that needs a holder,
// does not count. The Lease may be nil.
func (o *Observer) UntilAbandoned(lease *coordinationv1.Lease, since time.Time) time.Duration {
	duration, vacant := durationOf(lease), since
	if lease != nil {
		seen := o.observe(lease)
		freed := seen.at
		if seen.holder != "" {
			freed = freed.Add(duration)
		}
		if freed.After(vacant) {
			vacant = freed
		}
	}
	return max(0, vacant.Add(duration).Sub(o.clock.Now()))
}

// Forget drops what is remembered of a deleted Lease.
func (o *Observer) Forget(key types.NamespacedName) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.seen, key)
}

func (o *Observer) observe(lease *coordinationv1.Lease) sighting {
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	key := types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}

	o.mu.Lock()
	defer o.mu.Unlock()
	seen, known := o.seen[key]
	if !known || seen.holder != record.HolderIdentity || !seen.renewed.Equal(record.RenewTime.Time) {
		seen = sighting{holder: record.HolderIdentity, renewed: record.RenewTime.Time, at: o.clock.Now()}
		o.seen[key] = seen
	}
	return seen
}

func durationOf(lease *coordinationv1.Lease) time.Duration {
	if lease == nil || lease.Spec.LeaseDurationSeconds == nil || *lease.Spec.LeaseDurationSeconds <= 0 {
		return DefaultDuration
	}
	return time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
}
