package migrate

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

const (
	outcomeCompleted  = "completed"
	outcomeRolledBack = "rolled_back"
	outcomeRefused    = "refused"
)

var (
	registered = promauto.With(metrics.Registry)
	handovers  = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "machine_handover_handovers_total", Help: "Handovers by target and outcome.",
	}, []string{"kind", "to", "outcome"})
	handoverDuration = registered.NewHistogramVec(prometheus.HistogramOpts{
		Name: "machine_handover_handover_duration_seconds", Help: "Time from a request to its commit.",
		Buckets: []float64{.05, .1, .25, .5, 1, 2.5, 5, 15, 30, 60, 120, 600},
	}, []string{"kind", "to"})
	leaseTakeovers = registered.NewCounter(prometheus.CounterOpts{
		Name: "machine_handover_lease_takeovers_total", Help: "Leases taken from a holder that let them expire.",
	})

	oldestRequest = prometheus.NewDesc("machine_handover_oldest_request_age_seconds",
		"How long this process has known of its oldest standing request; 0 if there is none.", nil, nil)
	standingRequests = prometheus.NewDesc("machine_handover_requests",
		"Standing requests by the reason of their Handover condition.", []string{"kind", "reason"}, nil)
)

func registerMetrics(requests *requests) error {
	// A series that starts at zero lets an alert see its first increase.
	for _, kind := range pair.Kinds {
		for _, to := range pair.Sides {
			for _, outcome := range []string{outcomeCompleted, outcomeRolledBack, outcomeRefused} {
				handovers.WithLabelValues(string(kind), string(to), outcome)
			}
		}
	}
	return metrics.Registry.Register(requests)
}

func (*requests) Describe(out chan<- *prometheus.Desc) {
	out <- oldestRequest
	out <- standingRequests
}

func (rs *requests) Collect(out chan<- prometheus.Metric) {
	var oldest time.Duration
	counts := map[[2]string]float64{}
	rs.mu.Lock()
	for key, r := range rs.all {
		oldest = max(oldest, rs.clock.Since(r.seen))
		counts[[2]string{string(key.kind), r.reason}]++
	}
	rs.mu.Unlock()

	out <- prometheus.MustNewConstMetric(oldestRequest, prometheus.GaugeValue, oldest.Seconds())
	for labels, count := range counts {
		out <- prometheus.MustNewConstMetric(standingRequests, prometheus.GaugeValue, count, labels[:]...)
	}
}
