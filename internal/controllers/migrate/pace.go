package migrate

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A watch that is silent for longestLag is broken rather than busy, and waiting does not help it.
const toleratedLag, longestLag = 500 * time.Millisecond, 30 * time.Second

// pace times how long our own writes take to come back by watch. When they are late, CAPI's cache is behind too, and it
// repeats each of its writes until that has caught up. More handovers would then keep the API server from recovering.
type pace struct {
	cache client.Reader

	mu     sync.Mutex
	sample client.Object
	sent   time.Time
}

// wrote takes a reply as the next sample, unless one is still on its way.
func (p *pace) wrote(ctx context.Context, reply client.Object, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.awaited(ctx, now) {
		p.sample, p.sent = reply.DeepCopyObject().(client.Object), now
	}
}

func (p *pace) behind(ctx context.Context, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now.Sub(p.sent) > toleratedLag && p.awaited(ctx, now)
}

func (p *pace) awaited(ctx context.Context, now time.Time) bool {
	if p.sample == nil || now.Sub(p.sent) > longestLag {
		return false
	}
	cached := p.sample.DeepCopyObject().(client.Object)
	if p.cache.Get(ctx, client.ObjectKeyFromObject(cached), cached) != nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), p.sample.GetResourceVersion())
	return err == nil && order < 0
}
