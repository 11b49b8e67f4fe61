package membership_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func TestAnUnownedMirrorCountsOnlyForTheSetThatItNamesUntilItHasARecord(t *testing.T) {
	set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web"}}
	for _, c := range []struct {
		name, label string
		side        mapiv1.MachineAuthority
		counts      bool
	}{
		{"pet", "", mapi.MachineAPI, true},
		{"pet", "", mapi.ClusterAPI, false},
		{"pet", "web", mapi.ClusterAPI, true},
		{"web-x7k2q", "other", mapi.ClusterAPI, true},
		{"web-alone", "", mapi.ClusterAPI, false},
	} {
		machine := &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: map[string]string{mapi.SetLabel: c.label}}}
		mapi.Request(machine, c.side)
		NewWithT(t).Expect(membership.MayBelongTo(machine, set)).To(Equal(c.counts), "%+v", c)

		for recorded, counts := range map[string]bool{"web": true, "other": false, "": false} {
			membership.Record(machine, recorded)
			NewWithT(t).Expect(membership.MayBelongTo(machine, set)).To(Equal(counts || c.side == mapi.MachineAPI), "%+v, recorded in %q", c, recorded)
			restored := machine.DeepCopy()
			role.Hold(restored)
			NewWithT(t).Expect(membership.MayBelongTo(restored, set)).To(Equal(counts), "%+v, restored from %q", c, recorded)
		}
	}
}

func TestARestoredMirrorStaysOneWhateverItAsksFor(t *testing.T) {
	for name, want := range map[string]mapiv1.MachineAuthority{"web": mapi.ClusterAPI, "copy": mapi.MachineAPI} {
		set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
			keys.MarkerAnnotation: `{"version":1,"name":"web","uid":"old","authority":"old"}`,
		}}}
		mapi.InitAuthority(set)
		NewWithT(t).Expect(set.Status.AuthoritativeAPI).To(Equal(want))
	}
}

func TestARecordIsReadOnlyUnderItsOwnNameAndTheEarlierFormMeansNoSet(t *testing.T) {
	g := NewWithT(t)
	read := func(obj *metav1.ObjectMeta) []any { set, found := membership.Recorded(obj); return []any{set, found} }
	machine := &metav1.ObjectMeta{Name: "pet", Annotations: map[string]string{keys.NotAdoptedAnnotation: "v1"}}
	g.Expect(read(machine)).To(HaveExactElements("", true))
	membership.Record(machine, "web")
	g.Expect(machine.Annotations).To(Equal(map[string]string{keys.RecordAnnotation: "v1/pet/web"}))
	machine.Name = "pe"
	g.Expect(read(machine)).To(HaveExactElements("", false))
}

func TestNoRestoredMachineTakesAMembersPlace(t *testing.T) {
	set := &metav1.ObjectMeta{Name: "web"}
	member := &metav1.ObjectMeta{Name: "member", OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}
	first, second := &metav1.ObjectMeta{Name: "first"}, &metav1.ObjectMeta{Name: "second"}
	role.Hold(first)
	role.Hold(second)
	for replicas, places := range []int{0, 0, 1, 2, 2} {
		admitted, surplus := membership.Admit(set, replicas, []*metav1.ObjectMeta{first, member, second})
		NewWithT(t).Expect(admitted).To(HaveLen(places), "%d replicas", replicas)
		NewWithT(t).Expect(slices.Concat(admitted, surplus)).To(HaveExactElements(first, second))
	}
}
