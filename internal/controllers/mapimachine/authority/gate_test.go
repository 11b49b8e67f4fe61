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
	"github.com/machine-handover/machine-handover/pkg/keys"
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

func TestAfterACommitTheGateWaitsBrieflyForActivate(t *testing.T) {
	for name, c := range map[string]struct {
		after            time.Duration
		marked, deleting bool
		active           bool
	}{
		"Activate is to come":  {marked: true},
		"it has come":          {active: true},
		"migrate has died":     {after: 5 * time.Second, marked: true, active: true},
		"the Machine is going": {marked: true, deleting: true, active: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, machine := NewWithT(t), &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "m"}}
			mapi.SetCondition(machine, pausedCondition(machine))
			mapi.SetAuthority(machine, mapi.MachineAPI, mapi.MachineAPI)
			mapi.SetHandover(machine, mapi.ReasonCompleted, "")
			if c.marked {
				keys.SetAnnotation(machine, keys.MarkerAnnotation, `{"name":"m"}`)
			}
			if c.deleting {
				machine.DeletionTimestamp = new(metav1.Now())
			}
			committed := mapi.Condition(machine, mapi.HandoverCondition).LastTransitionTime
			again, err := NewGate(fake.NewFakeClient(), allowed, clocktesting.NewFakeClock(committed.Add(c.after))).Decide(t.Context(), machine)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect([]bool{Active(machine), again == 0}).To(HaveEach(c.active))
		})
	}
}
