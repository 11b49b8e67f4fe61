package migrate

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

func machine(name string) requestKey { return requestKey{pair.Machine, name} }

// fullSlots returns one slot, which Lease a has, and the names of the pairs woken so far.
func fullSlots(t *testing.T) (*WithT, *slots, *[]string) {
	g, woken := NewWithT(t), &[]string{}
	s := newSlots(1, clock.RealClock{}, func(key requestKey) { *woken = append(*woken, key.name) })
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

func TestFewerLargeSetsAreLetIn(t *testing.T) {
	s := newSlots(100, clock.RealClock{}, func(requestKey) {})
	for set := range 50 {
		for member := range 30 {
			s.enter(fmt.Sprint(set), machine(fmt.Sprint(set, "-", member)), false)
		}
	}
	NewWithT(t).Expect(s.taken).To(HaveLen(4))
}
