package migrate

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
)

const (
	// widest is how many pairs may have work going on before no further Lease is taken, while a write takes no longer than briskWrite.
	widest     = 20
	briskWrite = 250 * time.Millisecond
	// A Lease counts as stalled once nothing at all has moved for standstill, or it alone has not for overtaken times as long.
	standstill = time.Second
	overtaken  = 10
)

// slots bounds the Leases that this process holds. Without a bound, a source that is slow to acknowledge lets the whole
// fleet be announced, and renewing all its Leases then slows the API server further.
//
// Pairs under one Lease share a slot, and Leases get theirs in order of arrival. So few are let in that each hold is
// short and needs no renewal, and fewer still while the API server is slow. One that is stalled makes room for another, up to the limit.
type slots struct {
	limit   int
	clock   clock.PassiveClock
	latency func() time.Duration
	// wake has a pair reconciled once a slot is kept for it. That pass must end in a claim or in leave.
	wake func(requestKey)

	mu sync.Mutex
	// taken and waiting are by the name of the Lease, and line has the keys of waiting in order.
	taken                map[string]*slot
	waiting              map[string]sets.Set[requestKey]
	line                 []string
	lastMoved, lastLetIn time.Time
}

type slot struct {
	pairs   sets.Set[requestKey]
	moved   time.Time
	stalled bool
}

func newSlots(limit int, clock clock.PassiveClock, latency func() time.Duration, wake func(requestKey)) *slots {
	return &slots{limit: limit, clock: clock, latency: latency, wake: wake, taken: map[string]*slot{}, waiting: map[string]sets.Set[requestKey]{}}
}

// Start looks for stalled Leases until ctx ends.
func (s *slots) Start(ctx context.Context) error {
	wait.Until(s.tend, standstill/4, ctx.Done())
	return nil
}

func (s *slots) tend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	patience := standstill + 4*s.latency()
	for _, slot := range s.taken {
		slot.stalled = slot.stalled || s.clock.Since(s.lastMoved) > patience || s.clock.Since(slot.moved) > overtaken*patience
	}
	s.admit()
}

func (s *slots) hasRoom() bool {
	width := max(1, int(widest*briskWrite/max(s.latency(), briskWrite)))
	moving := lo.Reject(lo.Values(s.taken), func(slot *slot, _ int) bool { return slot.stalled })
	load := lo.SumBy(moving, func(slot *slot) int { return slot.pairs.Len() })
	if len(moving) < len(s.taken) {
		load = len(moving) // More of the line may stall, and finding that out two large sets at a time would take long.
	}
	return len(s.taken) < s.limit && load < width
}

// stillFor returns how long ago a Lease was last let in.
func (s *slots) stillFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clock.Since(s.lastLetIn)
}

// enter gives the pair a share in its Lease's slot, or else puts it in line. A handover that is under way never waits.
func (s *slots) enter(lease string, key requestKey, underWay bool) (entered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if underWay || s.taken[lease] != nil || len(s.line) == 0 && s.hasRoom() {
		s.take(lease, key)
		return true
	}
	if s.waiting[lease] == nil {
		s.waiting[lease], s.line = sets.New[requestKey](), append(s.line, lease)
	}
	s.waiting[lease].Insert(key)
	return false
}

func (s *slots) take(lease string, key requestKey) {
	if s.taken[lease] == nil {
		s.lastMoved, s.lastLetIn = s.clock.Now(), s.clock.Now()
		s.taken[lease] = &slot{pairs: sets.New[requestKey](), moved: s.lastMoved}
	}
	s.taken[lease].pairs.Insert(key)
}

// progress notes that a step has been made under the Lease.
func (s *slots) progress(lease string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot := s.taken[lease]; slot != nil {
		s.lastMoved = s.clock.Now()
		slot.moved, slot.stalled = s.lastMoved, false
	}
}

// leave ends the pair's share, if it has one, and passes on a slot that this frees.
func (s *slots) leave(key requestKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.taken, func(_ string, slot *slot) bool { return slot.pairs.Delete(key).Len() == 0 })
	s.admit()
}

func (s *slots) admit() {
	for len(s.line) > 0 && s.hasRoom() {
		lease := s.line[0]
		s.line = s.line[1:]
		for next := range s.waiting[lease] {
			s.take(lease, next)
			s.wake(next)
		}
		delete(s.waiting, lease)
	}
}
