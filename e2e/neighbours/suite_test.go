// Package neighbours shows that the programs which work on Machines beside ours do not notice a handover. Each acts
// under its own ServiceAccount, with the policies on.
package neighbours

import (
	"flag"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
	"github.com/machine-handover/machine-handover/e2e/sandbox/openshift"
)

var withHealthCheck = flag.Bool("healthcheck", false, "Also run OpenShift's machine-healthcheck. make test-neighbours builds it.")

var (
	sb  *sandbox.Sandbox
	env f.Environment

	bothSides = []f.Side{f.MAPI, f.CAPI}
)

func TestNeighbours(t *testing.T) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	RegisterFailHandler(Fail)
	suite, reporter := GinkgoConfiguration()
	if !*withHealthCheck {
		suite.LabelFilter = "!" + needsHealthCheck[0]
	}
	RunSpecs(t, "neighbours", suite, reporter)
}

var _ = BeforeSuite(func(ctx SpecContext) {
	root, err := sandbox.Root()
	Expect(err).NotTo(HaveOccurred())
	sb, err = sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(root, ".sandbox", "neighbours")})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(sb.Stop)
	DeferCleanup(func() { Expect(sb.Forbidden()).To(BeEmpty()) })
	env = f.InSandbox(sb)
	for _, obj := range openshift.UnsupportedKindsPolicy(sb.Release) {
		Expect(sb.Client.Create(ctx, obj)).To(Succeed())
	}
	if *withHealthCheck {
		Expect(sb.StartHealthCheck(ctx)).To(Succeed())
	}

	// Cluster API skips the drain and its hooks unless it knows a control-plane Machine.
	t := f.New(env)
	master := t.Worker("", f.MAPI)
	master.Labels[sandbox.RoleLabel] = "master"
	t.Create(master)
	t.Until(func(g Gomega) { f.Running(g, t.Machine(master.Name)) })
})

var _ = f.SideBySide(&env, "Across a handover,", func(c *f.Cases) {
	c.Describe("the autoscaler", autoscalerCases)
	c.Describe("a hook's owner", hookCases)
	c.Describe("a Node", nodeCases)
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
