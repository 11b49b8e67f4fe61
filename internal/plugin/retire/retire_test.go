package retire

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
)

func TestOnlyASetThatHasMovedCanBeRetired(t *testing.T) {
	g, c := NewWithT(t), fleettest.New(t, "web")
	c.Add(fleettest.Machine("pet", ""))
	plan, err := Plan(t.Context(), c.Read(), []string{"web", "pet"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(plan.Sets).To(HaveEach(And(HaveField("Outcome", Refused), HaveField("Goes", BeEmpty()))))
	g.Expect(plan.Sets).To(HaveExactElements(HaveField("Detail", ContainSubstring("migrate web")), HaveField("Detail", ContainSubstring("only a set"))))
}
