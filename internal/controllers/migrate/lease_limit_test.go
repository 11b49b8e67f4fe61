package migrate

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

func machine(name string) requestKey { return requestKey{pair.Machine, name} }

// fullSlots returns one slot, which Lease a has, and the names of the pairs woken so far.
func fullSlots(t *testing.T) (*WithT, *slots, *[]string) {
	g, woken := NewWithT(t), &[]string{}
	s := newSlots(1, clock.RealClock{}, func() time.Duration { return 0 }, func(key requestKey) { *woken = append(*woken, key.name) })
	g.Expect(s.enter("a", machine("a1"), false)).To(BeTrue())
	return g, s, woken
}

func TestSlotPassesToTheNextLeaseWhenItsLastPairLeaves(t *testing.T) {
	g, s, woken := fullSlots(t)
	g.Expect(s.enter("b", machine("b1"), false)).To(BeFalse())
	g.Expect(s.enter("c", machine("c1"), false)).To(BeFalse())
	g.Expect(s.enter("b", machine("b2"), false)).To(BeFalse())
	g.Expect(s.enter("a", machine("a2"), false)).To(BeTrue(), "a sibling shares the slot")

	s.leave(machine("b1")) // As each pass does that ends without a claim.
	s.leave(machine("a1"))
	g.Expect(*woken).To(BeEmpty())
	s.leave(machine("a2"))
	g.Expect(*woken).To(ConsistOf("b1", "b2"))
	g.Expect(s.enter("d", machine("d1"), false)).To(BeFalse(), "the slot is kept for those woken")
	g.Expect(s.enter("b", machine("b1"), false)).To(BeTrue())
}

func TestSlotPassesOverAWithdrawnRequest(t *testing.T) {
	g, s, woken := fullSlots(t)
	s.enter("b", machine("b1"), false)
	s.enter("c", machine("c1"), false)
	for _, name := range []string{"a1", "b1", "c1"} {
		s.leave(machine(name))
	}
	g.Expect(*woken).To(Equal([]string{"b1", "c1"}))
	g.Expect(s.taken).To(BeEmpty())
	g.Expect(s.waiting).To(BeEmpty())
}

func TestHandoverUnderWayExceedsTheLimitAndCountsAgainstIt(t *testing.T) {
	g, s, woken := fullSlots(t)
	g.Expect(s.enter("b", machine("b1"), true)).To(BeTrue())
	g.Expect(s.enter("c", machine("c1"), false)).To(BeFalse())
	s.leave(machine("a1"))
	g.Expect(*woken).To(BeEmpty())
	s.leave(machine("b1"))
	g.Expect(*woken).To(ConsistOf("c1"))
}

// crowd puts so many Leases in line, and returns a function that lets time pass and counts those that are in.
func crowd(leases, limit int, latency time.Duration) (s *slots, after func(time.Duration) int) {
	now := clocktesting.NewFakeClock(time.Now())
	s = newSlots(limit, now, func() time.Duration { return latency }, func(requestKey) {})
	for i := range leases {
		s.enter(fmt.Sprint(i), machine(fmt.Sprint(i)), false)
	}
	return s, func(d time.Duration) int {
		now.Step(d)
		s.tend()
		return len(s.taken)
	}
}

func TestStalledLeasesMakeRoomUpToTheLimit(t *testing.T) {
	_, after := crowd(90, 70, 0)
	const pause = standstill + time.Millisecond
	NewWithT(t).Expect([]int{after(0), after(pause), after(pause), after(pause), after(pause)}).To(Equal([]int{20, 40, 60, 70, 70}))
}

func TestLeasesThatWaitTheirTurnInABusyFleetAreNotStalled(t *testing.T) {
	s, after := crowd(90, 100, 0)
	var held []int
	for range 2*overtaken + 1 {
		s.progress("0")
		held = append(held, after(standstill/2))
	}
	NewWithT(t).Expect(held[:2*overtaken]).To(HaveEach(widest))
	NewWithT(t).Expect(held[2*overtaken]).To(Equal(2*widest-1), "until they have been overtaken for long")
}

func TestFewerAreLetInWhileTheAPIServerIsSlow(t *testing.T) {
	for latency, want := range map[time.Duration]int{briskWrite: 20, time.Second: 5, time.Minute: 1} {
		_, after := crowd(90, 100, latency)
		NewWithT(t).Expect(after(standstill)).To(Equal(want))
	}
}

func TestFewLargeSetsAreLetInUntilOneStalls(t *testing.T) {
	s, after := crowd(0, 100, 0)
	for set := range 50 {
		for member := range 10 {
			s.enter(fmt.Sprint(set), machine(fmt.Sprint(set, "-", member)), false)
		}
	}
	const pause = standstill + time.Millisecond
	NewWithT(t).Expect([]int{after(0), after(pause), after(pause), after(pause)}).To(Equal([]int{2, 22, 42, 50}))
}
