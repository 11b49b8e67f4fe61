package retire

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
)

func TestOnlyWhatHasMovedCanBeRetired(t *testing.T) {
	g, c := NewWithT(t), fleettest.New(t, "web")
	c.Add(fleettest.Machine("pet", ""))
	plan, err := Plan(t.Context(), c.Read(), fleet.Scope{Names: []string{"web", "pet"}}, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(plan.Sets).To(HaveEach(And(HaveField("Outcome", Refused), HaveField("Goes", BeEmpty()))))
	g.Expect(plan.Sets).To(HaveExactElements(HaveField("Detail", ContainSubstring("migrate web")), HaveField("Detail", ContainSubstring("migrate machine/pet"))))

	c.Put(pair.CAPI, "web-0")
	plan, err = Plan(t.Context(), c.Read(), fleet.Scope{Names: []string{"web-0"}}, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(plan.Sets).To(ConsistOf(HaveField("Detail", ContainSubstring("a member of web"))))
	plan, err = Plan(t.Context(), c.Read(), fleet.Scope{}, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(plan.Sets).To(ConsistOf(And(HaveField("Name", "web"), HaveField("Outcome", Refused))), "a split set is not passed over")
	g.Expect(plan.Notes).To(ConsistOf(ContainSubstring("machine/pet")))
}
