package mapi_test

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

func TestAConditionalPatchIsThatOfTheWholeObjects(t *testing.T) {
	g := NewWithT(t)
	filler := randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 2).Funcs(
		func(f *metav1.FieldsV1, _ randfill.Continue) { *f = *metav1.NewFieldsV1(`{}`) },
		func(r *runtime.RawExtension, _ randfill.Continue) { r.Raw = []byte(`{"a":1}`) },
	)
	for edits := range 256 {
		before := &mapiv1.Machine{}
		filler.Fill(before)
		before.ResourceVersion = "7"
		after := before.DeepCopy()
		for i, part := range []any{&after.Spec, &after.Status, &after.Labels, &after.Annotations, &after.OwnerReferences, &after.ManagedFields, &after.Finalizers} {
			if edits>>i&1 == 1 {
				filler.Fill(part)
			}
		}
		want, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
		g.Expect(err).NotTo(HaveOccurred())
		untouched := []any{before.DeepCopy(), after.DeepCopy()}
		g.Expect(mapi.Conditional(before).Data(after)).To(MatchJSON(want))
		g.Expect([]any{before, after}).To(Equal(untouched))
	}
}
