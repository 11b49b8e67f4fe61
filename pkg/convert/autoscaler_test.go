package convert

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

func TestTheAutoscalersListsFollowTheTemplateAndKeepWhatOthersListed(t *testing.T) {
	g, set := NewWithT(t), &clusterv1.MachineSet{}
	given := map[string]string{keys.CAPIMaxSize: "3", listedLabels: "kubernetes.io/arch=arm64,zone=mine"}
	set.Annotations = maps.Clone(given)
	template := &set.Spec.Template
	template.Labels = map[string]string{"pool": "render", "zone": "theirs", setLabel: "render", clusterv1.ClusterNameLabel: "prod"}
	template.Spec.Taints = []clusterv1.MachineTaint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}

	for range 2 {
		RefreshAutoscalerKeys(set)
		g.Expect(set.Annotations).To(And(
			HaveKeyWithValue(listedLabels, "kubernetes.io/arch=arm64,zone=mine,pool=render"), HaveKeyWithValue(listedTaints, "gpu:NoSchedule"),
			HaveKeyWithValue(DerivedAnnotation, "v1;pool=render;gpu:NoSchedule")))
	}

	template.Labels, template.Spec.Taints = nil, nil
	RefreshAutoscalerKeys(set)
	g.Expect(set.Annotations).To(Equal(given))

	template.Labels, set.Annotations = map[string]string{"pool": "render"}, nil
	RefreshAutoscalerKeys(set)
	g.Expect(set.Annotations).To(BeEmpty(), "it is not autoscaled")
}
