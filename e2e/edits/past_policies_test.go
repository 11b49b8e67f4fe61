package edits

import (
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
)

var _ = f.SideBySide(&env, "Past the policies,", func(c *f.Cases) {
	c.It("a mirror that oc replace has stripped is paused again under a held Lease, and then loses to its authority", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		held := t.HoldLease(set)
		t.PastPolicies().Patch(set.CAPI(), `{"metadata":{"annotations":null,"finalizers":null},"spec":{"deletion":{"order":"Oldest"}}}`)
		t.Until(func(g Gomega) { g.Expect(set.CAPI().Annotations).To(HaveKey(clusterv1.PausedAnnotation)) })
		t.Patch(held, `{"spec":{"holderIdentity":null}}`)
		t.AwaitWarning("^Edit.*Oldest")
		t.AwaitSettled(f.MAPI, set)
		t.Expect(set.CAPI().Spec.Deletion.Order).NotTo(BeEquivalentTo("Oldest"))
	})

	c.It("an edit to a MachineAPI mirror that got past the policies is undone, with an Event", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		t.PastPolicies().Patch(set.MAPI(), `{"spec":{"replicas":7}}`)
		t.AwaitWarning("^EditUndone.*spec.replicas.*7")
		t.Until(func(g Gomega) { g.Expect(set.Replicas()).To(HaveEach(BeZero())) })
		t.ExpectEC2(0, 0)
	})
}, f.NeedsSandbox)
