package safety

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
)

func TestAWriteOfOursKeepsItsSideWritableAndOpensNoOtherThanTheOneItHasRead(t *testing.T) {
	g := NewWithT(t)
	writable := func(o ReadOrder) []bool { return []bool{o.Allows(mapi.MachineAPI, 0), o.Allows(mapi.ClusterAPI, 0)} }
	g.Expect(writable(ReadOrder{})).To(Equal([]bool{false, false}))
	g.Expect(writable(ReadOrder{}.WroteMachineAPI())).To(Equal([]bool{false, true}), "a status write needs no live read, and earns none")
	g.Expect(writable(SawLive(mapi.ClusterAPI, 0).WroteMachineAPI())).To(Equal([]bool{true, true}))
	g.Expect(SawLive(mapi.ClusterAPI, 1).WroteMachineAPI().Allows(mapi.MachineAPI, 3)).To(BeFalse())
}

func TestANewMembersMarkerIsVoidUnderAnotherOwnerOrNone(t *testing.T) {
	g := NewWithT(t)
	under := func(machine *clusterv1.Machine, set types.UID) *clusterv1.Machine {
		machine = machine.DeepCopy()
		if machine.OwnerReferences = nil; set != "" {
			machine.OwnerReferences = []metav1.OwnerReference{{Kind: "MachineSet", UID: set, Controller: new(true)}}
		}
		return machine
	}
	mirror := under(&clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "own"}}, "set")
	Mark(mirror, "", "authority", merge.Base{}, "")
	g.Expect([]bool{Marked(mirror), Bound(mirror), Marked(under(mirror, "")), Marked(under(mirror, "restored"))}).To(Equal([]bool{true, true, false, false}))
	Bind(mirror)
	g.Expect(Marked(under(mirror, ""))).To(BeTrue(), "once it has its own UID, it may be released")

	mirror.Annotations[keys.MarkerAnnotation] = `{"version":1,"name":"a","authority":"authority","base":""}`
	g.Expect([]bool{Marked(under(mirror, "")), Bound(mirror)}).To(Equal([]bool{true, false}), "as earlier releases wrote it")
}
