package metrics

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func gather(g *WithT, cache client.Reader) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(Fleet{cache})
	families, err := registry.Gather()
	g.Expect(err).NotTo(HaveOccurred())
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			words := []string{family.GetName()}
			for _, label := range series.GetLabel() {
				words = append(words, label.GetName()+"="+label.GetValue())
			}
			values[strings.Join(words, " ")] = series.GetGauge().GetValue()
		}
	}
	return values
}

func TestTheOperatorsMetrics(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(gather(g, fake.NewClientBuilder().WithScheme(scheme).Build())).To(Equal(map[string]float64{
		"mapi_mao_collector_up kind=mapi_machine_items": 0, "mapi_mao_collector_up kind=mapi_machineset_items": 0,
	}))

	g.Expect(mapiv1.Install(scheme)).To(Succeed())
	meta := metav1.ObjectMeta{Namespace: "mapi", Name: "a", CreationTimestamp: metav1.Unix(1000, 0)}
	cache := fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		&mapiv1.MachineSet{ObjectMeta: meta, Status: mapiv1.MachineSetStatus{Replicas: 3, ReadyReplicas: 2, AvailableReplicas: 1}},
		&mapiv1.Machine{
			ObjectMeta: meta, Spec: mapiv1.MachineSpec{ProviderID: new("i-1")},
			Status: mapiv1.MachineStatus{Phase: new("Running"), NodeRef: &corev1.ObjectReference{Name: "n"}},
		}).Build()
	const version = " api_version=machine.openshift.io/v1beta1"
	g.Expect(gather(g, cache)).To(Equal(map[string]float64{
		"mapi_machine_created_timestamp_seconds" + version + " name=a namespace=mapi node=n phase=Running spec_provider_id=i-1": 1000,

		"mapi_machineset_created_timestamp_seconds" + version + " name=a namespace=mapi": 1000,
		"mapi_machine_items":    1,
		"mapi_machineset_items": 1,
		"mapi_machine_set_status_replicas name=a namespace=mapi":           3,
		"mapi_machine_set_status_replicas_ready name=a namespace=mapi":     2,
		"mapi_machine_set_status_replicas_available name=a namespace=mapi": 1,
		"mapi_mao_collector_up kind=mapi_machine_items":                    1,
		"mapi_mao_collector_up kind=mapi_machineset_items":                 1,
	}))
}
