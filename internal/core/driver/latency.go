package driver

import (
	"slices"
	"sync"
	"time"
)

// latency keeps the durations of the last few writes.
type latency struct {
	mu      sync.Mutex
	samples [15]time.Duration
	count   int
}

func (l *latency) note(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.samples[l.count%len(l.samples)] = took
	l.count++
}

// Latency returns how long the API server has lately taken over a write. It is a median, so one that hangs is no trend.
func (d *Driver) Latency() time.Duration {
	d.latency.mu.Lock()
	samples := d.latency.samples
	d.latency.mu.Unlock()
	slices.Sort(samples[:])
	return samples[len(samples)/2]
}
