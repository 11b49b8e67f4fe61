package install

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
)

var _ = DescribeTable("After uninstall, a moved Machine waits for its hook, its budget and its volume, and goes",
	func(ctx SpecContext, count int) {
		giveBackAfterwards()
		install()
		t := f.New(env)
		masters := t.StartControlPlane(count)
		worker := t.StartMachine(f.MAPI)
		t.HandOver(f.CAPI, worker)
		oc.Handover(0, "uninstall", "--yes")
		DeferCleanup(func() { install("--even-if-busy") }) // To clean up.
		expectGivenBack(ctx)
		for _, master := range masters {
			Expect([]bool{f.Exists(master.CAPI()), f.Exists(master.AWS())}).To(HaveEach(BeFalse()), "stock would pass its deletion on")
		}
		worker.ExpectOrderlyDeletion(func() { t.Delete(worker.CAPI()) })
		Expect(oc.Handover(0, "doctor")).To(MatchRegexp(`ok +drains`))
	},
	Entry("in a cluster with three control-plane Machines", 3), Entry("in a cluster with none", 0), f.Slow,
)

var _ = It("On a cluster that was not taken over, the verbs that write refuse, and the others blame none of ours", f.Slow, func(ctx SpecContext) {
	By("staging what stock would have made, with a request that stands")
	set := sb.WorkerSet("workers", 1)
	machine := &mapiv1.Machine{ObjectMeta: sb.WorkerSet("alone", 0).ObjectMeta, Spec: set.Spec.Template.Spec}
	machine.Spec.ProviderID = new("aws:///us-east-1a/i-0123")
	for _, obj := range []client.Object{set, machine} {
		Expect(sb.Client.Create(ctx, obj)).To(Succeed())
		DeferCleanup(func(ctx SpecContext) error { return sb.Client.Delete(ctx, obj) })
		Expect(sb.Client.Status().Patch(ctx, obj, f.MergePatch(`{"status":{"authoritativeAPI":"MachineAPI"}}`))).To(Succeed())
	}
	Expect(sb.Client.Status().Patch(ctx, machine, f.MergePatch(`{"status":{"nodeRef":{"name":"alone"}}}`))).To(Succeed())
	Expect(sb.Client.Patch(ctx, set, f.MergePatch(`{"spec":{"authoritativeAPI":"ClusterAPI"}}`))).To(Succeed())
	Eventually(holders).WithContext(ctx).Should(HaveEach(Not(BeEmpty())))

	wire := f.ThroughProxy(sb)
	writes := wire.RecordWrites()
	const inCharge = "OpenShift's own controllers are in charge"
	for _, command := range []string{"migrate --all --to ClusterAPI --yes", "cancel --all", "retire workers --yes", "roll workers --yes", "mirror workers", "rehearse workers --yes"} {
		Expect(wire.OC.Run(1, strings.Fields("handover "+command)...).Stderr).To(And(ContainSubstring(inCharge), ContainSubstring("oc handover install")), command)
	}
	for _, verb := range []string{"status", "check", "history", "doctor"} {
		result := wire.OC.Run(0, "handover", verb)
		Expect(result.Stdout+result.Stderr).To(And(ContainSubstring(inCharge), Not(MatchRegexp(`mapi-machine|(sync|migrate) (is not|has)`))), verb)
	}
	Expect(writes()).To(BeEmpty())
})
