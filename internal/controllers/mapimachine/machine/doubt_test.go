package machine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestWhenALaunchIsInDoubt(t *testing.T) {
	const timeout = 5 * time.Minute
	g, clock := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	newPass := func(age time.Duration) *pass {
		machine := &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Generation: 2, CreationTimestamp: metav1.NewTime(clock.Now().Add(-age))}}
		return &pass{machine: machine, Reconciler: &Reconciler{
			clock: clock, started: clock.Now(), launchTimeout: timeout, notes: cache.NewExpiringWithClock(clock),
		}}
	}
	older := newPass(time.Hour)
	g.Expect(older.doubtEnds()).To(Equal(clock.Now().Add(timeout)))
	g.Expect(older.editedInDoubt()).To(BeTrue())
	older.noteFresh()
	g.Expect(older.doubtEnds()).To(BeZero(), "no process has got as far as a launch")

	p := newPass(-time.Second)
	g.Expect(p.doubtEnds()).To(BeZero())
	p.noteDoubt()
	g.Expect(p.doubtEnds()).To(Equal(clock.Now().Add(timeout)))
	g.Expect(p.editedInDoubt()).To(BeFalse())
	p.machine.Generation++
	g.Expect(p.editedInDoubt()).To(BeTrue())
}
