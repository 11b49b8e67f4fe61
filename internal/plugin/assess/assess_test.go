package assess

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
)

func TestCheckTakesTheCensus(t *testing.T) {
	g, c := NewWithT(t), fleettest.New(t, "web")
	assess := func() Result {
		group, err := c.Read().Group(t.Context(), pair.MachineSet, "web")
		g.Expect(err).NotTo(HaveOccurred())
		return Assess(Subject{Group: group, Target: pair.CAPI})
	}
	g.Expect(assess().Verdict).To(Equal(Ready))

	group, err := c.Read().Group(t.Context(), pair.MachineSet, "web")
	g.Expect(err).NotTo(HaveOccurred())
	mirror, err := plan.Carry(group.Root, pair.CAPI, false)
	g.Expect(err).NotTo(HaveOccurred())
	set := mirror.Writes[1].After.(*clusterv1.MachineSet)
	c.Add(mirror.Writes[0].After, set, &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: "native", Labels: set.Spec.Template.Labels}})
	g.Expect(assess()).To(And(HaveField("Verdict", Blocked), HaveField("Findings", ContainElement(HaveField("Message", ContainSubstring("would also count Machine native"))))))
}
