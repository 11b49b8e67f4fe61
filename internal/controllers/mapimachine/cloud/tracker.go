package cloud

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// batchGap is the least time between two rounds of requests to one source. Queries gather meanwhile.
	batchGap = 200 * time.Millisecond
	// Instances in transit are polled every second at first, and then ever more slowly.
	fastestPoll = time.Second
	slowestPoll = 16 * time.Second
	// toleratedFailures keeps a passing fault of EC2 from being written to every Machine of the fleet.
	toleratedFailures = 3
)

// Sighting is EC2's latest answer to a Query.
type Sighting struct {
	// Instances has the best match first. It must not be changed.
	Instances []Instance
	Err       error
	// Asked is when the request was sent.
	Asked time.Time
	// Misses counts the answers in a row that had no instance.
	Misses int
}

// Tracker describes the instances of all Machines in batches and in the background, so that no worker waits for EC2
// and a fleet at rest costs one request per resync for about 200 Machines.
type Tracker struct {
	resync time.Duration
	wake   chan struct{}

	mu      sync.Mutex
	watches map[client.ObjectKey]*watch
	busy    map[source]bool
}

type watch struct {
	machine  client.ObjectKey
	query    Query
	sighting *Sighting
	due      time.Time
	// polls counts the answers since the instances were last at rest, failures the errors since the last answer.
	polls, failures int
}

// NewTracker returns a Tracker that looks at instances at rest once per resync.
func NewTracker(resync time.Duration) *Tracker {
	return &Tracker{resync: resync, wake: make(chan struct{}, 1), watches: map[client.ObjectKey]*watch{}, busy: map[source]bool{}}
}

// Latest returns the last answer to the Machine's Query, and keeps asking from now on. If the Query is new there is
// none yet, and Run will tell when there is.
func (t *Tracker) Latest(machine client.ObjectKey, query Query) (Sighting, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.watches[machine]
	if w == nil || w.query != query {
		t.watches[machine] = &watch{machine: machine, query: query}
		t.signal()
		return Sighting{}, false
	}
	return lo.FromPtr(w.sighting), w.sighting != nil
}

// Refresh asks again at once, for a Machine whose instance has probably changed.
func (t *Tracker) Refresh(machine client.ObjectKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.watches[machine]; w != nil {
		// A new watch, so that an answer that is already on its way does not count.
		t.watches[machine] = &watch{machine: machine, query: w.query, sighting: w.sighting}
		t.signal()
	}
}

// Forget stops asking about the Machine.
func (t *Tracker) Forget(machine client.ObjectKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.watches, machine)
}

// Run sends the requests until the context ends, and calls answered for each Machine that has a new Sighting.
// A routine one comes of the resync alone, so nobody waits for it.
func (t *Tracker) Run(ctx context.Context, answered func(machine client.ObjectKey, routine bool)) {
	for {
		due, idle := t.takeDue()
		for source, watches := range due {
			go t.poll(ctx, source, watches, answered)
		}
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		case <-time.After(idle):
		}
	}
}

func (t *Tracker) signal() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// takeDue returns what to ask now, and how long until more falls due. One slow source holds up no other.
func (t *Tracker) takeDue() (due map[source][]*watch, idle time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	due, idle = map[source][]*watch{}, t.resync
	now := time.Now()
	for _, w := range t.watches {
		if wait := w.due.Sub(now); wait > 0 {
			idle = min(idle, wait)
		} else if !t.busy[w.query.source] {
			due[w.query.source] = append(due[w.query.source], w)
		}
	}
	for source := range due {
		t.busy[source] = true
	}
	return due, idle
}

// poll sends one request, so that what is new or refreshed never waits for the resync of a whole fleet.
func (t *Tracker) poll(ctx context.Context, source source, watches []*watch, answered func(client.ObjectKey, bool)) {
	slices.SortFunc(watches, func(a, b *watch) int { return a.due.Compare(b.due) })
	// The limit covers the values of all filters, and a search by tags has one more.
	batch, asked := lo.Slice(watches, 0, maxFilterValues-1), time.Now()
	answers := source.ask(ctx, lo.Map(batch, func(w *watch, _ int) Query { return w.query }))
	for _, w := range batch {
		routine := w.polls == 0 && !w.due.IsZero()
		if a := answers[w.query.value]; t.record(w, Sighting{Instances: a.instances, Err: a.err, Asked: asked}) {
			answered(w.machine, routine)
		}
	}
	time.AfterFunc(lo.Ternary(len(batch) < len(watches), 0, batchGap), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.busy, source)
		t.signal()
	})
}

// record stores an answer and schedules the next request. It reports whether there is news for the Machine.
func (t *Tracker) record(w *watch, s Sighting) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watches[w.machine] != w {
		return false
	}
	interval := t.resync
	if w.query.atRest(s) {
		w.polls = 0
	} else {
		interval = min(interval, slowestPoll, fastestPoll<<min(w.polls/4, 8))
		w.polls++
	}
	w.due = time.Now().Truncate(interval).Add(interval) // On a common beat, so that Machines share requests.

	if s.Err == nil {
		w.failures = 0
	} else if w.failures++; w.failures <= toleratedFailures && w.sighting != nil && len(w.sighting.Instances) > 0 {
		return false
	}
	if s.Err == nil && len(s.Instances) == 0 {
		s.Misses = lo.FromPtr(w.sighting).Misses + 1
	}
	w.sighting = &s
	return true
}

func (q Query) atRest(s Sighting) bool {
	if q.Eager || s.Err != nil || (len(s.Instances) == 0 && !q.byTags()) {
		return false
	}
	return !slices.ContainsFunc(s.Instances, func(i Instance) bool { return !i.settled() })
}
