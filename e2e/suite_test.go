// Package e2e tests the built programs from outside, against the real Cluster API.
package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
)

var (
	existingCluster = flag.Bool("existing-cluster", false, "Run on the cluster in KUBECONFIG, and skip the specs labelled sandbox.")
	workerSet       = flag.String("worker-set", "", "With -existing-cluster, the MachineSet to clone. The default is the first worker set.")
	patience        = flag.Duration("patience", 0, "How long anything may take. The default suits the cluster; a short one speeds up debugging.")
)

var (
	// env is how specs reach the cluster.
	env framework.Environment
	// sb is the sandbox behind env. Only specs with the label inSandbox may use it, and it is restored after each.
	sb *sandbox.Sandbox

	inSandbox = Label("sandbox")
)

func TestE2E(t *testing.T) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	RegisterFailHandler(Fail)
	suite, reporter := GinkgoConfiguration()
	if *existingCluster {
		if suite.LabelFilter == "" {
			suite.LabelFilter = "!sandbox"
		} else {
			suite.LabelFilter = "(" + suite.LabelFilter + ") && !sandbox"
		}
	}
	RunSpecs(t, "e2e", suite, reporter)
}

var _ = BeforeSuite(func(ctx SpecContext) {
	var err error
	if *existingCluster {
		env, err = framework.Existing(ctx, os.Getenv("KUBECONFIG"), *workerSet)
	} else {
		env, err = startSandbox(ctx)
	}
	Expect(err).NotTo(HaveOccurred())
	if *patience > 0 {
		env = withPatience{env, *patience}
	}
	SetDefaultEventuallyTimeout(env.Patience())
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
})

type withPatience struct {
	framework.Environment
	patience time.Duration
}

func (e withPatience) Patience() time.Duration { return e.patience }

func startSandbox(ctx SpecContext) (framework.Environment, error) {
	root, err := sandbox.Root()
	if err != nil {
		return nil, err
	}
	if sb, err = sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(root, ".sandbox", "e2e")}); err != nil {
		return nil, err
	}
	DeferCleanup(sb.Stop)
	DeferCleanup(func() {
		Expect(sb.Forbidden()).To(BeEmpty(), "the RBAC or the policies in deploy/ block our own controllers")
		Expect(sb.Writes()).To(HaveEach(Or(HavePrefix("delete "), ContainSubstring("fieldValidation=Strict"))))
	})
	return framework.InSandbox(sb), nil
}

// These share one pool of workers, so that the minute for which an idle fleet is watched is not wasted.
var _ = framework.SideBySide(&env, "Side by side:", func(c *framework.Cases) {
	c.Describe("Mirroring", mirroringCases)
	c.Describe("A handover", handoverCases)
	c.Describe("Deleting", deletionCases)
	c.Describe("Membership:", membershipCases)
	c.Describe("Edits:", editCases)
})

// It runs once around a whole Ordered container, and before the clean-up of objects, which needs the controllers.
var _ = AfterEach(OncePerOrdered, func(ctx SpecContext) {
	if sb != nil {
		Expect(sb.Restore(ctx)).To(Succeed())
	}
})

var _ = JustAfterEach(func() {
	if sb != nil && CurrentSpecReport().Failed() {
		GinkgoWriter.Print(sb.LogTails(8, framework.Mentioned()...))
	}
})
