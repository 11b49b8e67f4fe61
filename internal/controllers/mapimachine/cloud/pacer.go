package cloud

import (
	"maps"
	"math"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
)

const (
	// Each call comes sooner than the one before: by much until the bucket's rate has been measured, and by a little
	// until two measurements agree. From then on the n-th call since a refusal comes sooner by n times probeGrowth.
	searchGrowth, refineGrowth, probeGrowth = 0.25, 0.03, 1e-5
	agreement                               = 0.1
	// banked is how many tokens are left to gather after a refusal, for the growth to live on.
	banked = 2.5
	// A refusal that follows fewer calls than this says too little about the rate.
	leastSample = 4
	// After so many calls without a refusal, the rate has risen.
	longestProbe = 100
	// After so many turns that nobody took, the bucket has filled up and the pace is forgotten.
	idleTurns = 10

	slowestPace, longestWait = 10 * time.Second, 10 * time.Second
)

// pacer keeps one kind of call to the rate of EC2's token bucket, which EC2 does not tell and other tenants share.
// The bucket is empty at each refusal, so the calls that succeed between two refusals measure its rate.
//
// It never blocks. The SDK's own adaptive mode sleeps in the caller, and workers that sleep terminate nothing.
type pacer struct {
	clock clock.PassiveClock

	mu sync.Mutex
	// gap is the time between two calls, or 0 while nothing has been refused.
	gap           time.Duration
	next, refused time.Time
	// measured is the gap that the last two refusals showed, and settled says that it agreed with the one before.
	measured time.Duration
	settled  bool
	// calls counts the turns since the last refusal.
	calls int
	// waiting has when each caller last asked in vain.
	waiting map[types.UID]time.Time
	asked   int
}

// spread scatters successive numbers evenly between 0 and 1.
func spread(n int) float64 { return math.Mod(float64(n)*math.Phi, 1) }

func (p *pacer) idle(now time.Time) bool {
	return p.gap == 0 || now.Sub(p.next) > max(idleTurns*p.gap, time.Second)
}

// turn returns 0 if the call may be made now, and else when to ask again.
func (p *pacer) turn(caller types.UID) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	if p.idle(now) {
		p.gap, p.measured, p.settled = 0, 0, false
		return 0
	}
	if wait := p.next.Sub(now); wait > 0 {
		// Spread so that a few ask in each gap, however many wait.
		p.waiting[caller] = now
		p.asked++
		return wait + time.Duration(spread(p.asked)*float64(min(longestWait, p.gap*time.Duration(len(p.waiting)-1)/3)))
	}
	maps.DeleteFunc(p.waiting, func(uid types.UID, asked time.Time) bool { return uid == caller || now.Sub(asked) > time.Minute })
	p.calls++
	p.gap = time.Duration(float64(p.gap) / (1 + p.growth()))
	// A turn that is taken a little late does not put off the next.
	p.next = lo.Latest(p.next, now.Add(-p.gap)).Add(p.gap)
	return 0
}

func (p *pacer) growth() float64 {
	switch {
	case p.measured == 0:
		return searchGrowth
	case !p.settled || p.calls > longestProbe:
		return refineGrowth
	}
	return probeGrowth * float64(p.calls)
}

// throttled takes the refusal of a call that had its turn at that time.
func (p *pacer) throttled(turn time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	switch {
	case p.gap == 0:
		p.gap, p.waiting = time.Second, map[types.UID]time.Time{}
	case turn.Before(p.refused):
		return // It was on its way already.
	case p.calls >= leastSample:
		p.gap = min(slowestPace, now.Sub(p.refused)/time.Duration(p.calls-1))
		p.measured, p.settled = p.gap, float64((p.gap-p.measured).Abs()) < agreement*float64(p.gap)
	default:
		p.gap = min(slowestPace, max(4*p.gap, time.Millisecond))
	}
	p.refused, p.calls = now, 0
	p.next = now.Add(time.Duration(lo.Ternary(p.measured > 0, banked, 1) * float64(p.gap)))
}
