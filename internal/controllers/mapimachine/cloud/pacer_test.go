package cloud

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
)

// scaleUp plays that many Machines against a bucket, in simulated time. A call reaches EC2 a while after its turn.
func scaleUp(seed uint64, machines int, bucket *rate.Limiter, meanwhile func(now time.Time, launched int)) (took time.Duration, refused int) {
	const workers, longestFlight = 10, 100 * time.Millisecond
	type machine struct {
		uid       types.UID
		due, turn time.Time
	}
	now, random := clocktesting.NewFakeClock(time.Now()), rand.New(rand.NewPCG(seed, 0))
	p, start := &pacer{clock: now}, now.Now()
	left := lo.Times(machines, func(i int) *machine {
		return &machine{uid: types.UID(fmt.Sprint(i)), due: start.Add(time.Duration(i/workers) * longestFlight)}
	})
	for len(left) > 0 {
		m := lo.MinBy(left, func(a, b *machine) bool { return a.due.Before(b.due) })
		now.SetTime(m.due)
		meanwhile(m.due, machines-len(left))
		switch {
		case m.turn.IsZero():
			wait := p.turn(m.uid)
			if wait == 0 {
				m.turn, wait = m.due, time.Duration(random.Int64N(int64(longestFlight)))
			}
			m.due = m.due.Add(wait)
		case bucket.AllowN(m.due, 1):
			left = lo.Without(left, m)
		default:
			p.throttled(m.turn)
			m.due, m.turn, refused = m.due.Add(time.Second), time.Time{}, refused+1
		}
	}
	return now.Since(start), refused
}

func TestLaunchesKeepToTheBucket(t *testing.T) {
	const machines = 300
	for _, refill := range []float64{0.5, 2, 5} {
		for seed := range uint64(10) {
			g := NewWithT(t)
			took, refused := scaleUp(seed, machines, rate.NewLimiter(rate.Limit(refill), 5), func(time.Time, int) {})
			g.Expect(took.Seconds()).To(BeNumerically("<", 1.1*(machines-5)/refill), "at %v a second, seed %d", refill, seed)
			g.Expect(refused).To(BeNumerically("<", 0.05*float64(machines+refused)), "at %v a second, seed %d", refill, seed)
		}
	}
}

func TestThePaceFollowsOtherTenants(t *testing.T) {
	bucket := rate.NewLimiter(2, 5)
	took, refused := scaleUp(0, 300, bucket, func(now time.Time, launched int) {
		bucket.SetLimitAt(now, lo.Ternary[rate.Limit](launched/100 == 1, 0.5, 2))
	})
	NewWithT(t).Expect(took).To(BeNumerically("<", 450*time.Second), "the bucket alone takes 300 s")
	NewWithT(t).Expect(refused).To(BeNumerically("<", 25))
}
