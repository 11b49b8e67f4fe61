package metrics

import (
	"context"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const collectTimeout = 5 * time.Second

var (
	machineItems   = describe("mapi_machine_items", "Number of Machines.")
	machineCreated = describe("mapi_machine_created_timestamp_seconds", "When the Machine was created.",
		"name", "namespace", "spec_provider_id", "node", "api_version", "phase")
	setItems     = describe("mapi_machineset_items", "Number of MachineSets.")
	setCreated   = describe("mapi_machineset_created_timestamp_seconds", "When the MachineSet was created.", "name", "namespace", "api_version")
	setReplicas  = describe("mapi_machine_set_status_replicas", "Members of the MachineSet.", "name", "namespace")
	setReady     = describe("mapi_machine_set_status_replicas_ready", "Members whose Node is ready.", "name", "namespace")
	setAvailable = describe("mapi_machine_set_status_replicas_available", "Members whose Node has been ready for minReadySeconds.", "name", "namespace")
	collectorUp  = describe("mapi_mao_collector_up", "Whether the objects of this kind could be listed.", "kind")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Fleet exports what OpenShift's machine-api-operator does about Machines and MachineSets, mirrors included.
type Fleet struct{ Cache client.Reader }

// Describe implements prometheus.Collector.
func (Fleet) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{machineItems, machineCreated, setItems, setCreated, setReplicas, setReady, setAvailable, collectorUp} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (f Fleet) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	list := func(kind string, into client.ObjectList) bool {
		if f.Cache.List(ctx, into, client.UnsafeDisableDeepCopy) != nil {
			gauge(collectorUp, 0, kind)
			return false
		}
		gauge(collectorUp, 1, kind)
		return true
	}
	version := mapiv1.GroupVersion.String()

	if machines := (&mapiv1.MachineList{}); list("mapi_machine_items", machines) {
		gauge(machineItems, int64(len(machines.Items)))
		for _, m := range machines.Items {
			node := lo.FromPtr(m.Status.NodeRef).Name
			gauge(machineCreated, m.CreationTimestamp.Unix(), m.Name, m.Namespace, ptr.Deref(m.Spec.ProviderID, ""), node, version, ptr.Deref(m.Status.Phase, ""))
		}
	}
	if sets := (&mapiv1.MachineSetList{}); list("mapi_machineset_items", sets) {
		gauge(setItems, int64(len(sets.Items)))
		for _, s := range sets.Items {
			gauge(setCreated, s.CreationTimestamp.Unix(), s.Name, s.Namespace, version)
			gauge(setReplicas, int64(s.Status.Replicas), s.Name, s.Namespace)
			gauge(setReady, int64(s.Status.ReadyReplicas), s.Name, s.Namespace)
			gauge(setAvailable, int64(s.Status.AvailableReplicas), s.Name, s.Namespace)
		}
	}
}
