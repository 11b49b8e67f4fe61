package edits

import (
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
)

// deploy/test has each rule's cases. These show that the policies know the mirrors that sync and migrate make.
var _ = f.SideBySide(&env, "The admission policies", func(cases *f.Cases) {
	cases.It("follow the mirror through a handover", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1)
		trial, pairs := client.NewDryRunClient(t.Client), set.Whole()
		foreground := client.PropagationPolicy(metav1.DeletePropagationForeground)
		edit := f.MergePatch(`{"metadata":{"labels":{"team":"a"}}}`)
		unpause := f.MergePatch(`{"metadata":{"annotations":{"cluster.x-k8s.io/paused":null}}}`)
		denied := MatchError(ContainSubstring("denied request: this is a mirror"))
		expectMirrorIn := func(mirror, authority f.Side) {
			onlyIf := func(side f.Side) OmegaMatcher {
				if mirror == side {
					return denied
				}
				return Succeed()
			}
			for _, p := range pairs {
				t.Expect(trial.Patch(t.Ctx, p.On(f.MAPI), edit)).To(onlyIf(f.MAPI))
				for _, part := range p.CAPIParts() {
					t.Expect(trial.Patch(t.Ctx, part, unpause)).To(onlyIf(f.CAPI))
				}
			}
			t.Expect(trial.Delete(t.Ctx, set.On(mirror), foreground)).To(denied)
			t.Expect(trial.Delete(t.Ctx, set.On(authority), foreground)).To(Succeed())
		}

		expectMirrorIn(f.CAPI, f.MAPI)
		t.HandOver(f.CAPI, pairs...)
		expectMirrorIn(f.MAPI, f.CAPI)
	})
})
