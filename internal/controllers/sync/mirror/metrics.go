package mirror

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

const collectTimeout = 5 * time.Second

var (
	undoneEdits = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "machine_handover_undone_edits_total", Help: "Fields that were edited on a mirror and put back.",
	}, []string{"kind"})

	objects = prometheus.NewDesc("machine_handover_objects",
		"Machine API objects by status.authoritativeAPI.", []string{"kind", "authority"}, nil)
	unsynchronized = prometheus.NewDesc("machine_handover_unsynchronized_objects",
		"Machine API objects that report Synchronized=False, by reason.", []string{"kind", "reason"}, nil)
)

func init() {
	// A series that starts at zero lets an alert see its first increase.
	for _, kind := range pair.Kinds {
		undoneEdits.WithLabelValues(string(kind))
	}
}

// fleetCollector counts the cache at each scrape, so its gauges cannot drift.
type fleetCollector struct {
	cache     client.Reader
	namespace string
}

func (fleetCollector) Describe(out chan<- *prometheus.Desc) {
	out <- objects
	out <- unsynchronized
}

func (c fleetCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	for _, kind := range pair.Kinds {
		all, err := pair.List(ctx, c.cache, kind.NewList(pair.MAPI), c.namespace, labels.Everything(), client.UnsafeDisableDeepCopy)
		if err != nil {
			continue // The cache has not synced; readiness says so.
		}
		byAuthority := map[pair.Side]float64{pair.MAPI: 0, pair.CAPI: 0, mapi.Migrating: 0}
		byReason := map[string]float64{}
		for _, obj := range all {
			if authority := mapi.StateOf(obj).Authority; authority != "" {
				byAuthority[authority]++
			}
			if mapi.ConditionIs(obj, mapi.SynchronizedCondition, corev1.ConditionFalse) {
				byReason[mapi.Condition(obj, mapi.SynchronizedCondition).Reason]++
			}
		}
		for authority, count := range byAuthority {
			out <- prometheus.MustNewConstMetric(objects, prometheus.GaugeValue, count, string(kind), string(authority))
		}
		for reason, count := range byReason {
			out <- prometheus.MustNewConstMetric(unsynchronized, prometheus.GaugeValue, count, string(kind), reason)
		}
	}
}
