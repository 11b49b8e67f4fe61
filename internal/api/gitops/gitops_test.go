package gitops

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestGuardsComeOffAsTheyWentOn(t *testing.T) {
	for who, options := range map[string]string{ForMirror: "Replace=true", ForFile: "Replace=true,Prune=false,Delete=false"} {
		g, own := NewWithT(t), map[string]string{SyncOptions: "Replace=true"}
		obj := &metav1.ObjectMeta{Annotations: maps.Clone(own)}
		Guard(obj, who)
		guarded := maps.Clone(obj.Annotations)
		g.Expect(guarded).To(And(HaveKeyWithValue(SyncOptions, options), HaveKeyWithValue("kustomize.toolkit.fluxcd.io/prune", "disabled")))

		Guard(obj, who)
		Unguard(obj, "another")
		g.Expect(obj.Annotations).To(Equal(guarded))
		Unguard(obj, who)
		g.Expect(obj.Annotations).To(Equal(own))
	}
}

func TestOurGuardsNameNoTool(t *testing.T) {
	obj := &metav1.ObjectMeta{Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "prod"}}
	Guard(obj, ForMirror)
	NewWithT(t).Expect(Tracker(obj)).To(Equal(Flux))
}
