package migrate

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// slots bounds the Leases that this process holds. Without a bound, a source that is slow to acknowledge lets the whole
// fleet be announced, and renewing all its Leases then slows the API server further.
//
// Pairs under one Lease share a slot, so a stalled set takes only one. Leases get theirs in order of arrival.
type slots struct {
	limit int
	// wake has a pair reconciled once a slot is kept for it. That pass must end in a claim or in leave.
	wake func(requestKey)

	mu sync.Mutex
	// taken and waiting are by the name of the Lease, and line has the keys of waiting in order.
	taken, waiting map[string]sets.Set[requestKey]
	line           []string
}

func newSlots(limit int, wake func(requestKey)) *slots {
	return &slots{limit: limit, wake: wake, taken: map[string]sets.Set[requestKey]{}, waiting: map[string]sets.Set[requestKey]{}}
}

// enter gives the pair a share in its Lease's slot, or else puts it in line. A handover that is under way never waits.
func (s *slots) enter(lease string, key requestKey, underWay bool) (entered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if underWay || s.taken[lease] != nil || len(s.taken) < s.limit {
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
		s.taken[lease] = sets.New[requestKey]()
	}
	s.taken[lease].Insert(key)
}

// leave ends the pair's share, if it has one, and passes on a slot that this frees.
func (s *slots) leave(key requestKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for lease, pairs := range s.taken {
		if pairs.Delete(key).Len() == 0 {
			delete(s.taken, lease)
		}
	}
	for len(s.line) > 0 && len(s.taken) < s.limit {
		lease := s.line[0]
		s.line = s.line[1:]
		for next := range s.waiting[lease] {
			s.take(lease, next)
			s.wake(next)
		}
		delete(s.waiting, lease)
	}
}
