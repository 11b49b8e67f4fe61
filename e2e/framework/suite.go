package framework

import (
	"cmp"
	"context"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	admissionv1beta1 "k8s.io/api/admissionregistration/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/sandbox"
)

// The labels of specs.
var (
	// Slow specs are left to make test-all.
	Slow = ginkgo.Label("slow")
	// NeedsSandbox marks the specs that may use the Sandbox behind their Environment.
	NeedsSandbox = ginkgo.Label("sandbox")
)

// The flags that all suites share.
var (
	existingCluster = flag.Bool("existing-cluster", false, "Run on the cluster in KUBECONFIG, and skip the specs labelled sandbox.")
	workerSet       = flag.String("worker-set", "", "With -existing-cluster, the MachineSet to clone. The default is the first worker set.")
	controllers     = flag.String("controllers", "", "A directory with other builds of the controllers than those in bin/.")
	unbind          = flag.String("unbind", "", "One of our admission policies to take out of force, without its prefix.")
	patience        = flag.Duration("patience", 0, "How long anything may take. The default suits the suite; a short one speeds up debugging.")
)

// Patience returns what the flag says, or else the suite's usual.
func Patience(usual time.Duration) time.Duration { return cmp.Or(*patience, usual) }

// RunSuite runs a package's specs.
func RunSuite(t *testing.T, name string) {
	if testing.Short() {
		t.Skip("it needs a cluster")
	}
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	RegisterFailHandler(ginkgo.Fail)
	SetDefaultEventuallyTimeout(Patience(time.Minute))
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	suite, reporter := ginkgo.GinkgoConfiguration()
	if *existingCluster {
		suite.LabelFilter = "(" + cmp.Or(suite.LabelFilter, "!sandbox") + ") && !sandbox"
	}
	ginkgo.RunSpecs(t, name, suite, reporter)
}

// StartSandbox starts one for the current spec or suite. Given a name, it leaves its logs under .sandbox/.
func StartSandbox(ctx context.Context, name string, options sandbox.Options) *sandbox.Sandbox {
	ginkgo.GinkgoHelper()
	if name != "" {
		root, err := sandbox.Root()
		Expect(err).NotTo(HaveOccurred())
		options.Dir = filepath.Join(root, ".sandbox", name)
	}
	options.Controllers = cmp.Or(options.Controllers, *controllers)
	sb, err := sandbox.Start(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	ginkgo.DeferCleanup(sb.Stop)
	if *unbind != "" {
		binding := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: policies.Prefix + *unbind}}
		mutating := slices.Contains(policies.Required["MutatingAdmissionPolicy"], *unbind)
		binding.SetGroupVersionKind(lo.Ternary(mutating, admissionv1beta1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicyBinding"),
			admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding")))
		Expect(sb.Client.Patch(ctx, binding, MergePatch(`{"spec":{"policyName":"none"}}`))).To(Succeed())
	}
	return sb
}

// ShareCluster gives a suite's specs one cluster: a sandbox that is restored after each, or the existing cluster, for
// which sb stays nil. Any setUp runs once that is there.
func ShareCluster(name string, env *Environment, sb **sandbox.Sandbox, setUp ...func(context.Context)) bool {
	ginkgo.BeforeSuite(func(ctx ginkgo.SpecContext) {
		if *existingCluster {
			var err error
			*env, err = Existing(ctx, os.Getenv("KUBECONFIG"), *workerSet)
			Expect(err).NotTo(HaveOccurred())
		} else {
			*sb = StartSandbox(ctx, name, sandbox.Options{})
			*env = InSandbox(*sb)
			ginkgo.DeferCleanup(expectProperRequests, *sb)
		}
		SetDefaultEventuallyTimeout((*env).Patience())
		for _, step := range setUp {
			step(ctx)
		}
	})
	// It runs once around a whole Ordered container, and before the clean-up of objects, which needs the controllers.
	ginkgo.AfterEach(ginkgo.OncePerOrdered, func(ctx ginkgo.SpecContext) {
		if *sb != nil {
			Expect((*sb).Restore(ctx)).To(Succeed())
		}
	})
	return ShowLogsOnFailure(sb)
}

func expectProperRequests(sb *sandbox.Sandbox) {
	Expect(sb.Forbidden()).To(BeEmpty(), "the RBAC or the policies in deploy/ block our own controllers")
	Expect(sb.Writes()).To(HaveEach(Or(HavePrefix("delete "), ContainSubstring("fieldValidation=Strict"))))
}

// ShowLogsOnFailure prints the log lines that name a failed spec's objects.
func ShowLogsOnFailure(sb **sandbox.Sandbox) bool {
	return ginkgo.JustAfterEach(func() {
		if *sb != nil && ginkgo.CurrentSpecReport().Failed() {
			ginkgo.GinkgoWriter.Print((*sb).LogTails(8, Mentioned()...))
		}
	})
}
