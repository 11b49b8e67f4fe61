package plan

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func TestASetOwnsWhatItsTemplateGivesAMemberFromActivateOn(t *testing.T) {
	g := NewWithT(t)
	set, machine := &clusterv1.MachineSet{}, &clusterv1.Machine{}
	set.Spec.Template.Labels = map[string]string{"team": "red", "later": ""}
	set.Spec.Template.Annotations = map[string]string{"hook": ""}
	set.Spec.Template.Spec.Taints = []clusterv1.MachineTaint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	machine.Labels = map[string]string{"team": "red", "own": ""}
	machine.Annotations, machine.Spec.Taints = set.Spec.Template.Annotations, set.Spec.Template.Spec.Taints
	machine.Finalizers = []string{keys.SyncFinalizer}

	step := Activate(&pair.Pair{Kind: pair.Machine, CAPI: machine, Set: &pair.Pair{Kind: pair.MachineSet, CAPI: set}}, pair.CAPI)

	g.Expect(step.Writes).To(HaveLen(1))
	owners := step.Writes[0].After.GetManagedFields()
	g.Expect(owners).To(ConsistOf(HaveField("Manager", setFieldManager)))
	g.Expect(owners[0].FieldsV1.GetRawString()).To(MatchJSON(`{
		"f:metadata": {"f:name": {}, "f:labels": {"f:team": {}}, "f:annotations": {"f:hook": {}}},
		"f:spec": {"f:taints": {"k:{\"effect\":\"NoSchedule\",\"key\":\"gpu\"}": {}}}}`))
}
