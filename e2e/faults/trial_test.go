package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
)

// flow is one of the four handovers.
type flow struct {
	kind   string
	source history.Side
}

func (f flow) target() history.Side { return f.source.Other() }

// write identifies one of a handover's writes from one run to the next: the nth that an actor stores to a resource.
type write struct {
	actor, resource string
	nth             int
}

// point is a place for a fault.
type point struct {
	flow
	write
}

func (p point) String() string {
	return fmt.Sprintf("%s to %s, at %s's write %d to %s", p.kind, p.target(), p.actor, p.nth, p.resource)
}

// trap is called in place of the write at a trial's point, and again for each retry until one is stored.
type trap func(t *trial, forward func() proxy.Reply) proxy.Reply

// trial is one handover of one subject, with a trap at one point.
type trial struct {
	point
	pair
	ctx  context.Context
	trap trap
	// sprung is closed once the fault has happened.
	sprung chan struct{}
	remove func()

	mu        sync.Mutex
	stored    []write
	announced bool
	disarmed  bool
	err       error
}

func (t *trial) String() string { return t.point.String() }

// newTrial returns a trial whose subject has settled under the source.
func newTrial(ctx context.Context, at point, trap trap) (*trial, error) {
	p, err := idle.take(ctx, at.flow)
	return &trial{point: at, pair: p, ctx: ctx, trap: trap, sprung: make(chan struct{})}, err
}

// begin requests the handover, and returns once the trap has sprung or the handover has ended without meeting it.
func (t *trial) begin() error {
	t.remove = wire.Inject(t.intercept)
	if err := t.request(t.ctx, t.target()); err != nil {
		return err
	}
	h, err := t.await(t.ctx, func(h *history.History) error {
		if t.hasSprung() {
			return nil
		}
		return h.Unsettled()
	})
	if h == nil {
		return err
	}
	return withEvidence(t.subject(), h, err)
}

// disarm returns once no user's action is in progress.
func (t *trial) disarm() {
	t.remove()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.disarmed = true
}

// end checks the promises, and passes the subject on to other trials.
func (t *trial) end() error {
	if err := t.settle(t.ctx); err != nil {
		return err
	}
	t.disarm()
	if err := errors.Join(t.err, t.settle(t.ctx)); err != nil {
		return err
	}
	return idle.put(t.ctx, t.pair)
}

func (t *trial) hasSprung() bool {
	select {
	case <-t.sprung:
		return true
	default:
		return false
	}
}

// spring does something the first time that it is called, and reports whether this was that time.
func (t *trial) spring(do func() error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.disarmed || t.hasSprung() {
		return false
	}
	t.err = errors.Join(t.err, do())
	close(t.sprung)
	return true
}

func (t *trial) intercept(r proxy.Request, forward func() proxy.Reply) proxy.Reply {
	if !r.IsWrite() || subjectOf(r) != t.subject() {
		return forward()
	}
	w, counts := t.identify(r)
	if !counts {
		return forward()
	}
	counted := func() proxy.Reply {
		reply := forward()
		if reply.Succeeded() {
			t.noteStored(w, r)
		}
		return reply
	}
	if w == t.write {
		return t.trap(t, counted)
	}
	return counted()
}

const leaseTaken, leaseFreed = "the Lease, to take it", "the Lease, to free it"

// identify does not count renewals of the Lease: their number depends on the clock.
func (t *trial) identify(r proxy.Request) (w write, counts bool) {
	w = write{r.Actor, r.Resource, 1}
	if r.Resource == leases {
		w.resource = leaseTaken
		decoded, _ := runtime.Decode(scheme.Codecs.UniversalDeserializer(), r.Body)
		if lease, is := decoded.(*coordinationv1.Lease); is && ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
			w.resource = leaseFreed
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for slices.Contains(t.stored, w) {
		w.nth++
	}
	return w, r.Resource != leases || w.nth == 1
}

// noteStored also edits the source as soon as the handover is announced. Without that there would be no Carry to trap.
func (t *trial) noteStored(w write, r proxy.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stored = append(t.stored, w)
	if !t.disarmed && !t.announced && bytes.Contains(r.Body, []byte(`"authoritativeAPI":"Migrating"`)) {
		t.announced = true
		t.err = errors.Join(t.err, client.IgnoreNotFound(t.annotate(t.ctx, t.source, history.OtherNote)))
	}
}

// idle has the subjects that are between trials. Using them again saves most of the launches.
var idle = pool{subjects: map[flow][]pair{}}

type pool struct {
	mu       sync.Mutex
	subjects map[flow][]pair
}

// take returns a subject that has settled under the flow's source.
func (l *pool) take(ctx context.Context, f flow) (pair, error) {
	if p, found := l.pop(f); found {
		return p, nil
	}
	p, found := l.pop(flow{f.kind, f.target()})
	if !found {
		var err error
		if p, err = (birth{f.kind, 1, mapi, mapi}).create(ctx); err != nil {
			return p, err
		}
		if err := p.settle(ctx); err != nil {
			return p, err
		}
	}
	return p, p.handOver(ctx, f.source)
}

func (l *pool) pop(f flow) (p pair, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if found = len(l.subjects[f]) > 0; found {
		p, l.subjects[f] = l.subjects[f][0], l.subjects[f][1:]
	}
	return p, found
}

// put keeps a subject that is fit for another handover. Removing a blocker must make it so.
func (l *pool) put(ctx context.Context, p pair) error {
	if p.state().Value(mapi, history.Unconvertible) != "" {
		if err := errors.Join(p.edit(ctx, mapi, history.Unconvertible, ""), p.settle(ctx)); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if state := p.state(); state.MAPI != nil {
		f := flow{p.Kind, state.Leader()}
		l.subjects[f] = append(l.subjects[f], p)
	}
	return nil
}
