package e2e

import (
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/framework"
)

// deploy/test has each rule's cases. These show that the policies know the mirrors that sync and migrate make.
var _ = framework.SideBySide(&env, "The admission policies", func(cases *framework.Cases) {
	cases.It("follow the mirror through a handover", func(t *framework.T) {
		set, _ := t.StartSet(framework.MAPI, 1)
		trial, pairs := client.NewDryRunClient(t.Client), set.Whole()
		foreground := client.PropagationPolicy(metav1.DeletePropagationForeground)
		edit := framework.MergePatch(`{"metadata":{"labels":{"team":"a"}}}`)
		unpause := framework.MergePatch(`{"metadata":{"annotations":{"cluster.x-k8s.io/paused":null}}}`)
		denied := MatchError(ContainSubstring("denied request: this is a mirror"))
		expectMirrorIn := func(mirror, authority framework.Side) {
			onlyIf := func(side framework.Side) OmegaMatcher {
				if mirror == side {
					return denied
				}
				return Succeed()
			}
			for _, p := range pairs {
				t.Expect(trial.Patch(t.Ctx, p.On(framework.MAPI), edit)).To(onlyIf(framework.MAPI))
				for _, part := range p.CAPIParts() {
					t.Expect(trial.Patch(t.Ctx, part, unpause)).To(onlyIf(framework.CAPI))
				}
			}
			t.Expect(trial.Delete(t.Ctx, set.On(mirror), foreground)).To(denied)
			t.Expect(trial.Delete(t.Ctx, set.On(authority), foreground)).To(Succeed())
		}

		expectMirrorIn(framework.CAPI, framework.MAPI)
		t.HandOver(framework.CAPI, pairs...)
		expectMirrorIn(framework.MAPI, framework.CAPI)
	})
})
