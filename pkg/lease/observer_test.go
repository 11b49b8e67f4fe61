package lease_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/machine-handover/machine-handover/pkg/lease"
)

func record(holder string, renewed time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "machineset-a"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(10)), RenewTime: &metav1.MicroTime{Time: renewed}},
	}
}

func TestExpiryIgnoresTheHoldersClock(t *testing.T) {
	for _, skew := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		g := NewWithT(t)
		clock := clocktesting.NewFakeClock(time.Now())
		observer := lease.NewObserver(clock)
		holder := func(l *coordinationv1.Lease) string { name, _ := observer.Held(l); return name }

		first := record("a", clock.Now().Add(skew))
		g.Expect(holder(first)).To(Equal("a"))
		clock.Step(9 * time.Second)
		renewed := record("a", clock.Now().Add(skew))
		g.Expect(holder(renewed)).To(Equal("a"))
		clock.Step(9 * time.Second)
		g.Expect(holder(renewed)).To(Equal("a"))
		clock.Step(time.Second)
		g.Expect(holder(renewed)).To(BeEmpty())
	}
}

func TestAbandonment(t *testing.T) {
	g := NewWithT(t)
	clock := clocktesting.NewFakeClock(time.Now())
	observer, since := lease.NewObserver(clock), clock.Now()

	g.Expect(observer.UntilAbandoned(nil, since)).To(Equal(lease.DefaultDuration))
	held := record("a", since)
	g.Expect(observer.UntilAbandoned(held, since)).To(Equal(20*time.Second), "one duration to expire, and one more")
	clock.Step(20 * time.Second)
	g.Expect(observer.UntilAbandoned(held, since)).To(BeZero())
	g.Expect(observer.UntilAbandoned(held, clock.Now())).To(Equal(10*time.Second), "time before the work was seen does not count")
	g.Expect(observer.UntilAbandoned(record("", since), since)).To(Equal(10*time.Second), "a release starts the wait anew")
}

func TestNames(t *testing.T) {
	g := NewWithT(t)
	g.Expect(lease.ForMachineSet("worker")).To(Equal("machineset-worker"))
	g.Expect(lease.ForMachine("worker")).To(Equal("machine-worker"))
	for _, program := range []string{"sync", "migrate", "mapi-machine"} {
		g.Expect(lease.ForMachine("handover-"+program)).To(HavePrefix("machine-handover-"+program+"-"), "the plain name elects a leader")
	}
	long := strings.Repeat("a.", 126)
	for _, name := range []string{lease.ForMachineSet(long + "x"), lease.ForMachine(long + "x")} {
		g.Expect(validation.IsDNS1123Subdomain(name)).To(BeEmpty())
	}
	g.Expect(lease.ForMachineSet(long + "x")).NotTo(Equal(lease.ForMachineSet(long + "y")))
}
