package twins

import (
	"fmt"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// editNode also gives a Machine under Machine API a label of the same key, which Cluster API would put in the Node's place.
func (c *fleet) editNode(st step, m *machine) {
	key := fmt.Sprint("hand.example.com/", lo.Ternary(st.variant%2 == 0, "key", "own"), st.number)
	f.Edit(c.T, m.Node(), func(node *corev1.Node) {
		node.Labels[key] = "node"
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: "node", Effect: corev1.TaintEffectNoExecute})
	})
	if st.variant%2 == 1 {
		return
	}
	if m.mayBeRefused = true; f.Authority(m.Machine) == f.MAPI {
		c.Patch(m.MAPI(), `{"metadata":{"labels":{%q:"machine"}}}`, key)
	}
}

func (c *fleet) removeOnceReplaced(st step, m *machine) {
	release := func() {
		c.Expect(hookOwner.Patch(c.Ctx, m.MAPI(), f.MergePatch(`{"spec":{"lifecycleHooks":{"preDrain":null}}}`))).To(Succeed())
	}
	if st.variant%2 == 0 {
		_, release = m.RunPod()
	} else {
		c.Expect(hookOwner.Patch(c.Ctx, m.MAPI(), f.MergePatch(`{"spec":{"lifecycleHooks":{"preDrain":[{"name":"wait","owner":"twins"}]}}}`))).To(Succeed())
		c.Until(func(g Gomega) {
			g.Expect(m.CAPI().Annotations).To(HaveKey(clusterv1.PreDrainDeleteHookAnnotationPrefix + "/wait"))
		})
	}
	before := c.EC2()
	c.remove(st, m)
	c.Eventually(c.EC2).Should(Equal(f.Tally{Launched: before.Launched + 1, Terminated: before.Terminated}), "the replacement of %s", m.Name)
	release()
}

// removeUndrained annotates Machine API's copy, as OpenShift's manual says, once a budget holds the drain.
func (c *fleet) removeUndrained(st step, m *machine) {
	m.RunPod()
	c.remove(st, m)
	c.Patch(m.MAPI(), `{"metadata":{"annotations":{%q:""}}}`, keys.SkipDrain)
}

// setDrainTimeout has nothing to do under Machine API. The timeout is never reached, so the twins must still end alike.
func (c *fleet) setDrainTimeout(st step) {
	s := c.sets[st.set]
	s.mayBeRefused = true
	if f.Authority(s.Set) == f.CAPI {
		c.Patch(s.CAPI(), `{"spec":{"template":{"spec":{"deletion":{"nodeDrainTimeoutSeconds":3600}}}}}`)
	}
}
