package install

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	f "github.com/machine-handover/machine-handover/e2e/framework"
)

var _ = Describe("Killed", f.Slow, func() {
	BeforeEach(giveBackAfterwards)
	installArgs := []string{"install", "--image", image, "--yes"}

	It("after each of its writes, install resumes and hands over each way, and so does uninstall give back", func(ctx SpecContext) {
		w := f.ThroughProxy(sb)
		Expect(w.KillAfterEach(installArgs...)).To(ContainElements(
			"PATCH deployments.apps machine-handover-sync", "PATCH clusterversions.config.openshift.io version",
			"PATCH deployments.apps machine-api-controllers", "PATCH leases.coordination.k8s.io cluster-api-provider-aws-leader"))
		t := f.New(env)
		set, _ := t.StartSet(f.MAPI, 1)
		handOverEachWay(t, set)
		oc.Handover(0, "doctor")

		Expect(w.KillAfterEach("uninstall", "--yes")).To(ContainElements(
			"DELETE deployments.apps machine-handover-sync", "PATCH machinesets.cluster.x-k8s.io "+set.Name, "PATCH deployments.apps machine-api-operator"))
		expectGivenBack(ctx)
		install() // To clean up.
	})

	It("after any of its writes to stock's objects, install is seen to be unfinished, and is undone", func(ctx SpecContext) {
		w := f.ThroughProxy(sb)
		for writes := 2; ; writes++ { // The first is to our own Deployment.
			Expect(sb.Install(ctx)).To(Succeed())
			last := w.KillAfter(writes, "install", "--yes")
			if last == "" || strings.Contains(last, "leases") {
				Expect(writes).To(BeNumerically(">", 6))
				return
			}
			By(last)
			Expect(oc.Handover(1, "doctor")).To(MatchRegexp(`problem +takeover +it is not finished: \d+ of \d+ changes`))
			oc.Handover(0, "uninstall", "--yes")
			Eventually(stockState).Should(BeComparableTo(original))
		}
	})
})
