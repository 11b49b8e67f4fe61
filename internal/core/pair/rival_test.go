package pair

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

func TestARestoredMirrorIsNoRivalBeforeItsAuthorityIsBack(t *testing.T) {
	g, labels := NewWithT(t), map[string]string{"pool": "a"}
	set := &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "new"}}
	set.Spec.Selector.MatchLabels = labels
	machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	p := &Pair{Kind: Machine, CAPI: machine, sets: map[string]*Pair{"a": {Kind: MachineSet, CAPI: set}}}
	g.Expect(p.ActiveRival(CAPI, machine)).To(Equal("a"))

	keys.SetAnnotation(set, keys.MarkerAnnotation, `{"version":1,"name":"a","uid":"old"}`)
	g.Expect(p.ActiveRival(CAPI, machine)).To(BeEmpty())
}
