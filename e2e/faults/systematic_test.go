package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
)

const (
	// lanes is how many trials run side by side when their faults do not touch each other.
	lanes = 12
	// recordings is how many clean runs of each flow are recorded, since sync's writes vary with timing.
	recordings = 2
	// attempts is how often a point of migrate's is tried before it counts as unreachable.
	attempts = 3
)

var _ = Describe("At every write of a handover", Ordered, ContinueOnFailure, func() {
	var (
		points      []point
		run, missed int
	)
	BeforeAll(func(ctx SpecContext) {
		points = recordPoints(ctx)
		for _, p := range points {
			GinkgoWriter.Println(p)
		}
	})
	AfterAll(func(ctx SpecContext) {
		report("Ran %d fault points at the %d writes of the four handovers. In %d more, the write did not recur.", run, len(points), missed)
		Expect(rest(ctx, 2*leaseDuration)).To(Succeed())
	})

	// cover tries points. Whether sync and mapi-machine make a write can depend on timing, but migrate's must be met,
	// and at least one of each actor's.
	cover := func(wanted func(point) bool, try func([]point) ([]*trial, error)) {
		GinkgoHelper()
		left := slices.DeleteFunc(slices.Clone(points), func(p point) bool { return !wanted(p) })
		Expect(left).NotTo(BeEmpty())
		met := map[string]bool{}
		owed := func(p point) bool { return byMigrate(p) || !met[p.actor] }
		for attempt := 0; attempt < attempts && slices.ContainsFunc(left, owed); attempt++ {
			trials, err := try(left)
			if err != nil {
				Fail(err.Error())
			}
			left = nil
			for _, t := range trials {
				if t.hasSprung() {
					run++
					met[t.actor] = true
				} else {
					left = append(left, t.point)
				}
			}
		}
		missed += len(left)
		GinkgoWriter.Println("Not met:", left)
		Expect(left).NotTo(ContainElement(Satisfy(owed)), "a fault never fired")
	}

	DescribeTable("the promises hold when",
		func(ctx SpecContext, wanted func(point) bool, trap trap) {
			cover(wanted, func(points []point) ([]*trial, error) { return tryEach(ctx, points, trap) })
		},
		Entry("it lands and its reply is lost", everywhere, trap(loseReply)),
		Entry("the request is withdrawn", everywhere, justBefore(func(t *trial) error { return t.request(t.ctx, t.source) })),
		Entry("the source is edited", everywhere, justBefore(editSource)),
		Entry("the target is edited", everywhere, justBefore(editTarget)),
		Entry("both sides are edited in one field", byMigrate, justBefore(editSource, editTarget)),
		Entry("the target is scaled", func(p point) bool { return byMigrate(p) && p.kind == history.MachineSet }, justBefore(scaleTarget)),
		Entry("the source gets a blocker", func(p point) bool { return p.source == mapi },
			justBefore(func(t *trial) error { return t.annotate(t.ctx, mapi, history.Unconvertible) })),
	)

	DescribeTableSubtree("of", func(c **controller) {
		by := func(p point) bool { return p.actor == (*c).name }
		It("the promises hold when it crashes first", func(ctx SpecContext) {
			cover(by, func(points []point) ([]*trial, error) { return crash(ctx, *c, points) })
		})
		It("the promises hold when the write is held until a successor has moved on", func(ctx SpecContext) {
			cover(by, func(points []point) ([]*trial, error) { return outlast(ctx, *c, points) })
		})
	}, Entry("migrate", &migrator), Entry("sync", &syncer), Entry("mapi-machine", &mapiMachine))

	It("the promises hold when the target is edited while sync's watches of Machine API lag", func(ctx SpecContext) {
		cover(byMigrate, func(points []point) ([]*trial, error) { return editBehindLag(ctx, points) })
	})

	It("the pair ends under one active API when the write is rejected for good, and an Event says why", func(ctx SpecContext) {
		restartForSpec(ctx, migrator, "--handover-deadline=8s")
		notAnEvent := func(p point) bool { return !strings.HasPrefix(p.resource, "events") }
		cover(notAnEvent, func(points []point) ([]*trial, error) { return rejectForGood(ctx, points) })
	})

	// These come last, because they use the subjects up.
	DescribeTable("the promises hold after a deletion of",
		func(ctx SpecContext, side history.Side) {
			trap := justBefore(func(t *trial) error { return t.delete(t.ctx, side) })
			cover(everywhere, func(points []point) ([]*trial, error) { return tryEach(ctx, points, trap) })
		},
		Entry("the Machine API object", mapi), Entry("the Cluster API object", capi),
	)
})

func everywhere(point) bool  { return true }
func byMigrate(p point) bool { return p.actor == migrator.name }

// recordPoints returns every write that is made in undisturbed handovers.
func recordPoints(ctx context.Context) (points []point) {
	GinkgoHelper()
	for _, source := range sides {
		var clean []point
		for _, kind := range kinds {
			clean = append(clean, slices.Repeat([]point{{flow: flow{kind, source}}}, recordings)...)
		}
		trials, err := tryEach(ctx, clean, nil)
		if err != nil {
			Fail(err.Error())
		}
		for _, t := range trials {
			Expect(t.announced).To(BeTrue(), "the proxy saw no handover of %s", t.pair)
			for _, w := range t.stored {
				if p := (point{t.flow, w}); !slices.Contains(points, p) {
					points = append(points, p)
				}
			}
		}
	}
	return points
}

// tryEach runs trials that are independent of each other.
func tryEach(ctx context.Context, points []point, trap trap) (trials []*trial, err error) {
	var mu sync.Mutex
	err = inLanes(lanes, points, func(at point) error {
		t, err := newTrial(ctx, at, trap)
		if err == nil {
			err = t.begin()
		}
		if err == nil {
			err = t.end()
		}
		mu.Lock()
		defer mu.Unlock()
		trials = append(trials, t)
		return blame(at, err)
	})
	return trials, err
}

func blame(at point, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:\n%w", at, err)
}

func loseReply(t *trial, forward func() proxy.Reply) proxy.Reply {
	reply := forward()
	if reply.Succeeded() && t.spring(nothing) {
		return proxy.Lost
	}
	return reply
}

func nothing() error { return nil }

// justBefore has a user act between a controller's decision and the arrival of its write.
func justBefore(actions ...func(*trial) error) trap {
	return func(t *trial, forward func() proxy.Reply) proxy.Reply {
		t.spring(func() error { return inLanes(1, actions, func(act func(*trial) error) error { return act(t) }) })
		return forward()
	}
}

func editSource(t *trial) error { return t.annotate(t.ctx, t.source, history.Note) }
func editTarget(t *trial) error { return t.annotate(t.ctx, t.target(), history.Note) }

func scaleTarget(t *trial) error {
	replicas := "2"
	if t.state().Value(t.target(), history.Replicas) == replicas {
		replicas = "1"
	}
	return t.edit(t.ctx, t.target(), history.Replicas, replicas)
}
