package safety

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

func TestAWriteOfOursKeepsItsSideWritableAndOpensNoOtherThanTheOneItHasRead(t *testing.T) {
	g := NewWithT(t)
	writable := func(o ReadOrder) []bool { return []bool{o.Allows(mapi.MachineAPI, 0), o.Allows(mapi.ClusterAPI, 0)} }
	g.Expect(writable(ReadOrder{})).To(Equal([]bool{false, false}))
	g.Expect(writable(ReadOrder{}.WroteMachineAPI())).To(Equal([]bool{false, true}), "a status write needs no live read, and earns none")
	g.Expect(writable(SawLive(mapi.ClusterAPI, 0).WroteMachineAPI())).To(Equal([]bool{true, true}))
	g.Expect(SawLive(mapi.ClusterAPI, 1).WroteMachineAPI().Allows(mapi.MachineAPI, 3)).To(BeFalse())
}
