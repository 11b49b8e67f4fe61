package releases

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/plugin/takeover"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

const image = "registry.example.com/machine-handover:v1"

var _ = Describe("On OpenShift 4.20 with the feature gate on", Ordered, ContinueOnFailure, func() {
	var (
		sb *sandbox.Sandbox
		oc f.Shell
	)
	BeforeAll(func(ctx SpecContext) {
		sb = f.StartSandbox(ctx, "", sandbox.Options{Release: sandbox.TooOld, APIServerOnly: true})
		oc.Kubeconfig = sb.Kubeconfig
		Expect(sb.Client.Create(ctx, sb.WorkerSet("workers", 0))).To(Succeed())
	})

	It("each controller exits, and says what is missing and which release has it", func(ctx SpecContext) {
		for _, p := range sb.Controllers() {
			Expect(p.Launch(ctx)).To(Succeed())
			Expect(p.Wait(ctx)).To(MatchError("exit status 1"))
			Expect(p.Log()).To(ContainSubstring("they need cluster.x-k8s.io/v1beta2, which OpenShift serves from 4.21 on"))
		}
	}, SpecTimeout(time.Minute))

	It("check says so first, and still assesses", func() {
		Expect(oc.Handover(0, "check")).To(And(HavePrefix("The controllers cannot run on OpenShift 4.20.0"), MatchRegexp(`workers +0 +ClusterAPI +ready`)))
	})

	It("doctor and install say to upgrade", func() {
		Expect(oc.Handover(1, "doctor")).To(MatchRegexp(`problem +cluster +it cannot be taken over.*\n +Way out: upgrade to OpenShift 4.21`))
		Expect(oc.Run(1, "handover", "install", "--image", image, "--yes").Stderr).To(MatchRegexp(`nothing was changed.*upgrade to OpenShift 4.21`))
	})
})

var _ = Describe("Before the feature gate is on", Ordered, ContinueOnFailure, func() {
	var (
		sb *sandbox.Sandbox
		oc f.Shell
	)
	BeforeAll(func(ctx SpecContext) {
		sb = f.StartSandbox(ctx, "", sandbox.Options{Release: "4.21", APIServerOnly: true, WithoutCAPI: true, WithoutFeatureGate: true})
		oc.Kubeconfig = sb.Kubeconfig
		Expect(sb.Client.Create(ctx, tainted(sb.WorkerSet("gpu", 0)))).To(Succeed())
		Expect(sb.Client.Create(ctx, openshift.Deployment(sandbox.MAPINamespace, "machine-api-operator", "", "operator"))).To(Succeed())
		Expect(sb.Client.Create(ctx, openshift.Deployment(sandbox.MAPINamespace, "machine-api-controllers", "", "machine-controller"))).To(Succeed())
	})
	run := func(ctx SpecContext, version, capabilities string) {
		Expect(sb.Client.Status().Patch(ctx, &configv1.ClusterVersion{ObjectMeta: metav1.ObjectMeta{Name: "version"}},
			f.MergePatch(`{"status":{"desired":{"version":%q},"history":null,"capabilities":%s}}`, version, capabilities))).To(Succeed())
	}

	DescribeTable("check goes by the cluster's version, and says so", func(ctx SpecContext, version string, code int, first string) {
		run(ctx, version, "null")
		Expect(oc.Handover(code, "check")).To(And(HavePrefix(first), ContainSubstring("goes by the cluster's version, "+version)))
	},
		Entry(nil, "4.19.7", 1, "The controllers cannot run on OpenShift 4.19.7"),
		Entry(nil, "4.22.1", 1, "The feature gate MachineAPIMigration is off"),
		Entry(nil, "5.0.0-rc.1", 0, "The feature gate MachineAPIMigration is off"),
	)

	It("doctor gives the command that turns it on only where that leads somewhere", func(ctx SpecContext) {
		run(ctx, "4.21.3", "null")
		Expect(oc.Handover(0, "doctor")).To(And(ContainSubstring("OpenShift 4.21.3 can be taken over"), ContainSubstring(takeover.GateCommand)))
		Expect(oc.Run(1, "handover", "install", "--image", image, "--yes").Stderr).To(ContainSubstring(takeover.GateCommand))
		run(ctx, "4.20.9", "null")
		Expect(oc.Handover(1, "doctor")).To(And(ContainSubstring("upgrade to OpenShift 4.21"), Not(ContainSubstring("featuregate"))))
		run(ctx, "4.21.3", `{"knownCapabilities":["MachineAPI"]}`)
		Expect(oc.Handover(1, "doctor")).To(And(ContainSubstring("the capability MachineAPI is off"), Not(ContainSubstring("featuregate"))))
	})
})
