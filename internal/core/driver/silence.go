package driver

import (
	"reflect"
	"sync"
	"time"

	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// A webhook that hangs holds a worker for its whole timeout. Left to that, a few pairs would tie up all workers, and
// no deadline would be looked at.
const hangsAfter, leftAloneFor = 2 * time.Second, 5 * time.Second

// silences has, by kind, the webhooks that have just hung.
type silences struct{ byKind sync.Map }

type silence struct {
	cause error
	until time.Time
}

// unlessSilent sends a write, or answers for a webhook that would only hang again. No webhook sees a status.
func (s *silences) unlessSilent(w plan.Write, send func() error) error {
	if w.After == nil || w.Verb == plan.PatchStatus {
		return send()
	}
	kind, sent := reflect.TypeOf(w.After), time.Now()
	if last, known := s.byKind.Load(kind); known && sent.Before(last.(silence).until) {
		return last.(silence).cause
	}
	err := send()
	if plan.Unanswered(err) && time.Since(sent) > hangsAfter {
		s.byKind.Store(kind, silence{err, time.Now().Add(leftAloneFor)})
	}
	return err
}
