package migrate

import (
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
)

// mostPairs is how many may be in hand before no further Lease is taken. Each has its deadline running.
const mostPairs = 100

// slots bounds the Leases that this process holds. Without a bound, a source that is slow to acknowledge lets the whole
// fleet be announced, and renewing all its Leases then slows the API server further.
//
// Pairs under one Lease share a slot, and Leases get theirs in order of arrival.
type slots struct {
	limit int
	clock clock.PassiveClock
	// wake has a pair reconciled once a slot is kept for it. That pass must end in a claim or in leave.
	wake func(requestKey)

	mu sync.Mutex
	// taken and waiting are by the name of the Lease, and line has the keys of waiting in order.
	taken, waiting map[string]sets.Set[requestKey]
	line           []string
	lastLetIn      time.Time
}

func newSlots(limit int, clock clock.PassiveClock, wake func(requestKey)) *slots {
	return &slots{limit: limit, clock: clock, wake: wake, taken: map[string]sets.Set[requestKey]{}, waiting: map[string]sets.Set[requestKey]{}}
}

func (s *slots) hasRoom() bool {
	return len(s.taken) < s.limit && lo.SumBy(lo.Values(s.taken), sets.Set[requestKey].Len) < mostPairs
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
		s.taken[lease], s.lastLetIn = sets.New[requestKey](), s.clock.Now()
	}
	s.taken[lease].Insert(key)
}

// leave ends the pair's share, if it has one, and passes on a slot that this frees.
func (s *slots) leave(key requestKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.taken, func(_ string, pairs sets.Set[requestKey]) bool { return pairs.Delete(key).Len() == 0 })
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
