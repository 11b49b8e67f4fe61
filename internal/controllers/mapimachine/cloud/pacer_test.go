package cloud

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
)

// scaleUp plays that many Machines against a bucket, in simulated time. Ten workers send their first calls at once.
func scaleUp(machines int, bucket *rate.Limiter, meanwhile func(now time.Time, launched int)) (took time.Duration, refused int) {
	const workers = 10
	now := clocktesting.NewFakeClock(time.Now())
	p, start := &pacer{clock: now}, now.Now()
	due := lo.SliceToMap(lo.Range(machines), func(i int) (types.UID, time.Time) { return types.UID(fmt.Sprint(i)), start.Add(time.Duration(i)) })
	for len(due) > 0 {
		first := lo.MinBy(lo.Entries(due), func(a, b lo.Entry[types.UID, time.Time]) bool { return a.Value.Before(b.Value) })
		now.SetTime(first.Value)
		meanwhile(now.Now(), machines-len(due))
		if wait := p.turn(first.Key); wait > 0 && now.Since(start) >= workers {
			due[first.Key] = now.Now().Add(wait)
		} else if bucket.AllowN(now.Now(), 1) {
			delete(due, first.Key)
		} else {
			p.throttled(lo.Ternary(now.Since(start) < workers, start.Add(-1), now.Now()))
			due[first.Key], refused = now.Now().Add(time.Second), refused+1
		}
	}
	return now.Since(start), refused
}

func TestLaunchesKeepToTheBucket(t *testing.T) {
	const machines = 300
	for _, refill := range []float64{0.5, 2, 5} {
		g := NewWithT(t)
		took, refused := scaleUp(machines, rate.NewLimiter(rate.Limit(refill), 5), func(time.Time, int) {})
		g.Expect(took.Seconds()).To(BeNumerically("<", 1.1*(machines-5)/refill), "at %v a second", refill)
		g.Expect(refused).To(BeNumerically("<", 0.05*float64(machines+refused)), "at %v a second", refill)
	}
}

func TestThePaceFollowsOtherTenants(t *testing.T) {
	bucket := rate.NewLimiter(2, 5)
	took, refused := scaleUp(300, bucket, func(now time.Time, launched int) {
		bucket.SetLimitAt(now, lo.Ternary[rate.Limit](launched/100 == 1, 0.5, 2))
	})
	NewWithT(t).Expect(took).To(BeNumerically("<", 450*time.Second), "the bucket alone takes 300 s")
	NewWithT(t).Expect(refused).To(BeNumerically("<", 25))
}
