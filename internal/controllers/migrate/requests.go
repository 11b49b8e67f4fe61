package migrate

import (
	"cmp"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

const minBackoff, maxBackoff = 2 * time.Second, 5 * time.Minute

// request is what this process remembers of a pair between reconciles. Losing it costs time, never safety.
type request struct {
	// seen is when this process first saw the request.
	seen   time.Time
	reason string
	claim  *lease.Claim

	// announced and pause belong to the attempt under way.
	announced time.Time
	pause     string
	allowance time.Duration

	backoff time.Duration
	retry   delay
	// resting is set after a write that the API server has rejected.
	resting delay

	// queued is when the request began to wait for a slot.
	queued time.Time
	trial  failedTrial
}

func (r *request) observe(p *pair.Pair, now time.Time) {
	if !pending(p) {
		*r = request{claim: r.claim}
		return
	}
	r.seen = cmp.Or(r.seen, now)
	switch c := mapi.Condition(p.MAPI, mapi.HandoverCondition); {
	case p.State().Authority != mapi.Migrating:
		r.announced, r.pause = time.Time{}, ""
	case r.pause != "" && (c == nil || !c.LastTransitionTime.After(r.announced)): // Else this process has slept through a rollback.
	case c != nil && c.Status == corev1.ConditionUnknown && c.LastTransitionTime.Time.Before(now):
		r.startAttempt(c.LastTransitionTime.Time) // A predecessor's deadline holds, so that a crash loop cannot put it off.
	default:
		r.startAttempt(now)
	}
}

func (r *request) startAttempt(at time.Time) {
	r.announced, r.pause, r.allowance = at, safety.NewAttemptPause(), 0
}

// allowFor returns what is added to the deadline for a slow API server: a rollback would only add to its load. It never
// shrinks, or the server's recovery would bring one about.
func (r *request) allowFor(latency time.Duration) time.Duration {
	const briskWrite, writesInLine, longest = 250 * time.Millisecond, 60, 30 * time.Minute
	r.allowance = max(r.allowance, min(writesInLine*(latency-briskWrite), longest))
	return r.allowance
}

func (r *request) backOff(p *pair.Pair, now time.Time) {
	r.backoff = min(max(minBackoff, 2*r.backoff), maxBackoff)
	if mapi.Awaited(p.MAPI) != "" {
		r.backoff = max(r.backoff, recheck) // A controller that is down would only keep the pair paused again.
	}
	r.retry = delay{now.Add(r.backoff), wishOf(p)}
}

func (r *request) rest(p *pair.Pair, now time.Time) {
	if p.MAPI != nil {
		r.resting = delay{now.Add(recheck), wishOf(p)}
	}
}

// delay is a wait that ends early if the object is edited or asked for anew, which may have removed the cause.
type delay struct {
	until time.Time
	wish  wish
}

type wish struct {
	generation int64
	signature  string
}

func wishOf(p *pair.Pair) wish {
	return wish{p.MAPI.GetGeneration(), p.MAPI.GetAnnotations()[keys.RequestAnnotation]}
}

func (d delay) left(p *pair.Pair, now time.Time) time.Duration {
	if wishOf(p) != d.wish {
		return 0
	}
	return max(0, d.until.Sub(now))
}

type requestKey struct {
	kind pair.Kind
	name string
}

// requests holds the standing requests of both kinds.
type requests struct {
	clock clock.PassiveClock

	mu  sync.Mutex
	all map[requestKey]request
}

func newRequests(clock clock.PassiveClock) *requests {
	return &requests{clock: clock, all: map[requestKey]request{}}
}

// get returns a copy for one reconcile to work on.
func (rs *requests) get(kind pair.Kind, name string) *request {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return new(rs.all[requestKey{kind, name}])
}

func (rs *requests) put(p *pair.Pair, r *request) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	key := requestKey{p.Kind, p.Name}
	if !pending(p) {
		delete(rs.all, key)
		return
	}
	r.seen, r.reason = cmp.Or(r.seen, rs.clock.Now()), mapi.ReasonInProgress
	if c := mapi.Condition(p.MAPI, mapi.HandoverCondition); c != nil && c.Status == corev1.ConditionFalse {
		r.reason = c.Reason
	}
	rs.all[key] = *r
}

// standing returns those of the kind's pairs that have a request: the named one, or all if the name is empty.
func (rs *requests) standing(kind pair.Kind, name string) (names []string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if _, stands := rs.all[requestKey{kind, name}]; stands {
		return []string{name}
	} else if name != "" {
		return nil
	}
	for key := range rs.all {
		if key.kind == kind {
			names = append(names, key.name)
		}
	}
	return names
}
