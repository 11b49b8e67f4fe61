package pairwatch

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

func TestOnlyTheReleaseOfALeaseIsNews(t *testing.T) {
	held := func(holder string) client.Object {
		return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
	}
	for holders, want := range map[[2]string]bool{{"", "a"}: false, {"a", "a"}: false, {"a", ""}: true} {
		update := event.UpdateEvent{ObjectOld: held(holders[0]), ObjectNew: held(holders[1])}
		NewWithT(t).Expect(released.Update(update)).To(Equal(want), "%q", holders)
	}
}

func TestASetWakesItsMembersForItsAuthorityAndNotForItsCounts(t *testing.T) {
	g, set := NewWithT(t), &mapiv1.MachineSet{}
	mapi.InitAuthority(set)
	changed := set.DeepCopy()
	changed.Status.Replicas = 3
	g.Expect(mattersToMembers.Update(event.UpdateEvent{ObjectOld: set, ObjectNew: changed})).To(BeFalse())
	mapi.SetAuthority(changed, mapi.ClusterAPI, mapi.ClusterAPI)
	g.Expect(mattersToMembers.Update(event.UpdateEvent{ObjectOld: set, ObjectNew: changed})).To(BeTrue())
}
