// Package neighbours shows promise 6: the programs which work on Machines beside ours do not notice a handover. Each
// acts under its own ServiceAccount, with the policies on.
package neighbours

import (
	"context"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	sb  *sandbox.Sandbox
	env f.Environment
)

func TestNeighbours(t *testing.T) { f.RunSuite(t, "neighbours") }

var _ = f.ShareCluster("neighbours", &env, &sb, func(ctx context.Context) { Expect(sb.StartHealthCheck(ctx)).To(Succeed()) })

var _ = f.SideBySide(&env, "Across a handover,", func(c *f.Cases) {
	c.It("and with no control-plane Machine, a member "+orderly, deleteMovedMember)
	c.SlowIt("retire says where the cluster allows a set no repair, and elsewhere leaves it one", repairAfterRetire)
	c.Describe("OpenShift's machine-healthcheck", healthCheckCases)
	c.Describe("the autoscaler", autoscalerCases)
	c.Describe("a hook's owner", hookCases)
	c.Describe("a deletion", deletionCases)
	c.Describe("a Node", nodeCases)
	c.Describe("a Node", ownValueCases)
	c.Describe("an instance", instanceCases)
})

// as returns a T whose writes are that neighbour's.
func as(t *f.T, user string) *f.T {
	neighbour := *t
	var err error
	neighbour.Client, err = sb.As(user)
	t.Expect(err).NotTo(HaveOccurred())
	return &neighbour
}

// update replaces the whole object, as most operators do.
func update[O client.Object](t *f.T, obj O, change func(O)) {
	t.EventuallyWithOffset(1, func(g Gomega) {
		g.Expect(t.Client.Get(t.Ctx, client.ObjectKeyFromObject(obj), obj)).To(Succeed())
		change(obj)
		g.Expect(t.Client.Update(t.Ctx, obj)).To(Succeed())
	}).Should(Succeed())
}

func expectNoLostEdit(t *f.T) {
	t.ExpectWithOffset(1, t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
}

func other(members []f.Machine, known f.Machine) f.Machine {
	return members[slices.IndexFunc(members, func(m f.Machine) bool { return m.Name != known.Name })]
}
