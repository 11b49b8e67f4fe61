// Package metrics holds what mapi-machine exports. The mapi_* names and labels are OpenShift's, for its alerts' sake.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

var registered = promauto.With(ctrlmetrics.Registry)

// Requests to AWS.
var (
	AWSRequests = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "machine_handover_aws_requests_total", Help: "Requests sent to AWS.",
	}, []string{"service", "operation"})
	AWSErrors = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "machine_handover_aws_errors_total", Help: "Requests to AWS that failed, by AWS's error code or NoAnswer.",
	}, []string{"service", "operation", "code"})
)

// Failed attempts, by Machine.
var (
	CreateFailed = failures("create")
	UpdateFailed = failures("update")
	DeleteFailed = failures("delete")
)

// PhaseTransitions times how long after its creation a Machine reaches a phase.
var PhaseTransitions = registered.NewHistogramVec(prometheus.HistogramOpts{
	Name:    "mapi_machine_phase_transition_seconds",
	Help:    "Seconds from a Machine's creation until it entered the phase.",
	Buckets: []float64{5, 10, 20, 30, 60, 90, 120, 180, 240, 300, 360, 480, 600},
}, []string{"phase"})

func failures(verb string) *prometheus.CounterVec {
	return registered.NewCounterVec(prometheus.CounterOpts{
		Name: "mapi_instance_" + verb + "_failed", Help: "Failed attempts to " + verb + " a Machine's instance.",
	}, []string{"name", "namespace", "reason"})
}

// ForgetMachine drops the series of a Machine that is gone.
func ForgetMachine(namespace, name string) {
	for _, counter := range []*prometheus.CounterVec{CreateFailed, UpdateFailed, DeleteFailed} {
		counter.DeletePartialMatch(prometheus.Labels{"name": name, "namespace": namespace})
	}
}
