package neighbours

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

func deletionCases(c *f.Cases) {
	for _, member := range f.BothSides {
		lo.Ternary(member == f.CAPI, c.It, c.SlowIt)("in a moved set, of a member under "+string(member)+", brings the replacement that its budget waits for", func(t *f.T) {
			set, members := t.StartSet(f.MAPI, 1)
			old := members[0]
			t.HandOver(f.CAPI, lo.Ternary(member == f.CAPI, set.Whole(), []f.Pair{set})...)
			_, release := old.RunPod()

			t.Delete(old.On(member))
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
			t.ExpectDeletionHeld(2)
			release()
			t.AwaitGone(old)
			set.AwaitMembers(1)
			t.ExpectEC2(2, 1)
		})
	}

	for _, authority := range f.BothSides {
		for _, annotated := range f.BothSides {
			c.SlowIt(fmt.Sprintf("under %s passes hook, budget and volume with Machine API's annotation on the %s copy", authority, annotated), func(t *f.T) {
				machine := t.StartMachine(f.MAPI)
				t.Patch(machine.MAPI(), `{"spec":{"lifecycleHooks":{"preDrain":[{"name":"backup","owner":"e2e"}]}}}`)
				if authority == f.CAPI {
					t.HandOver(f.CAPI, machine)
				}
				pod, _ := machine.RunPod()
				defer t.AttachVolume(machine.Node())()
				t.Delete(machine.On(authority))
				t.ExpectDeletionHeld(1)

				t.Patch(machine.On(annotated), `{"metadata":{"annotations":{%q:""}}}`, keys.SkipDrain)
				t.AwaitGone(machine)
				t.Expect(pod().DeletionTimestamp).To(BeNil())
				expectNoLostEdit(t)
			})
		}
	}

	for _, annotated := range f.BothSides {
		c.SlowIt("is drained again once that annotation has left the "+string(annotated)+" copy", func(t *f.T) {
			machine := t.StartMachine(f.MAPI)
			t.Patch(machine.MAPI(), `{"metadata":{"annotations":{%q:""}}}`, keys.SkipDrain)
			t.HandOver(f.CAPI, machine)
			t.Patch(machine.On(annotated), `{"metadata":{"annotations":{%q:null}}}`, keys.SkipDrain)
			t.Until(func(g Gomega) {
				g.Expect(lo.Keys(machine.MAPI().Annotations, machine.CAPI().Annotations)).NotTo(ContainElement(ContainSubstring("/exclude-")))
			})
			machine.ExpectOrderlyDeletion(func() { t.Delete(machine.CAPI()) })
		})
	}

	c.SlowIt("is not held by a hook that its owner, who applies on the server, has taken back", func(t *f.T) {
		const hook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/backup"
		set, members := t.StartSet(f.CAPI, 1)
		apply := func(annotations map[string]string) {
			obj := &unstructured.Unstructured{}
			obj.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("Machine"))
			obj.SetNamespace(sandbox.CAPINamespace)
			obj.SetName(members[0].Name)
			obj.SetAnnotations(annotations)
			t.Expect(t.Client.Apply(t.Ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("backup-operator"))).To(Succeed())
		}
		apply(map[string]string{hook: "backup-operator"})
		t.HandOver(f.MAPI, set.Whole()...)
		t.HandOver(f.CAPI, set.Whole()...)

		apply(nil)
		t.Until(func(g Gomega) { g.Expect(members[0].MAPI().Spec.LifecycleHooks.PreDrain).To(BeEmpty()) })
	})
}

var _ = It("A hook on a mirror holds a deletion in Cluster API although sync is down", f.Slow, func(ctx SpecContext) {
	t := f.New(env)
	machine := t.StartMachine(f.CAPI)
	Expect(sb.Sync.Stop(ctx)).To(Succeed())
	as(t, sandbox.HookOwnerUser).Patch(machine.MAPI(), `{"spec":{"lifecycleHooks":{"preTerminate":[{"name":"example.com/backup","owner":"e2e"}]}}}`)
	t.Eventually(func() error { return t.Client.Delete(ctx, machine.CAPI(), client.DryRunAll) }).Should(MatchError(ContainSubstring("has a lifecycle hook")))

	Expect(sb.Sync.Start(ctx)).To(Succeed())
	t.Eventually(func() error { return t.Client.Delete(ctx, machine.CAPI()) }).Should(Succeed())
	t.ExpectDeletionHeld(1)
})
