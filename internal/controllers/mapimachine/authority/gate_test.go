package authority

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

func allowed(context.Context, client.Object, client.Object) error { return nil }

func TestTheGatePausesAnswersAndRollsBack(t *testing.T) {
	g, clock := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	gate, machine := NewGate(fake.NewFakeClient(), allowed, clock), &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "m"}}
	decide := func() time.Duration {
		again, err := gate.Decide(t.Context(), machine)
		g.Expect(err).NotTo(HaveOccurred())
		return again
	}
	g.Expect(decide()).To(BeZero())
	g.Expect(Active(machine)).To(BeTrue())

	mapi.Request(machine, mapi.ClusterAPI)
	mapi.SetAuthority(machine, mapi.Migrating, mapi.MachineAPI)
	g.Expect(decide()).To(Equal(lease.DefaultDuration))
	g.Expect(Active(machine)).To(BeFalse())
	clock.Step(lease.DefaultDuration)
	decide()
	g.Expect(Active(machine)).To(BeTrue(), "nobody has held the Lease")

	mapi.SetAuthority(machine, mapi.ClusterAPI, mapi.ClusterAPI)
	decide()
	g.Expect(mapi.Condition(machine, mapi.ReadyToLeadCondition)).To(BeNil())
	mapi.Request(machine, mapi.MachineAPI)
	decide()
	g.Expect(mapi.ConditionIs(machine, mapi.ReadyToLeadCondition, corev1.ConditionTrue)).To(BeTrue())
	g.Expect(Active(machine)).To(BeFalse())
}
