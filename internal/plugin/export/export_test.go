package export

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
)

func TestAnExportedMachineClaimsNoInstance(t *testing.T) {
	g := NewWithT(t)
	group, err := fleettest.New(t, "web").Read().Group(t.Context(), pair.Machine, "web-0")
	g.Expect(err).NotTo(HaveOccurred())
	objects, result := Convert(assess.Subject{Group: group, Target: pair.CAPI})
	g.Expect(result.Verdict).To(Equal(assess.Ready))
	g.Expect(objects).To(HaveExactElements(
		And(HaveField("Spec.ProviderID", BeNil()), HaveField("Spec.InstanceID", BeNil())),
		And(HaveField("Spec.ProviderID", BeEmpty()), HaveField("Annotations", Not(HaveKey(HavePrefix("machine-handover.io/")))))))
}
