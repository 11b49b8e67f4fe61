package ending

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/lease"
	"github.com/machine-handover/machine-handover/sandbox"
)

// A handover stops at its Pause step while the source's controller cannot acknowledge.
var _ = DescribeTableSubtree("A handover caught in the middle", Ordered, ContinueOnFailure, f.NeedsSandbox, func(source f.Side) {
	target := mapi.Other(source)
	var (
		t                               *f.T
		edited, withdrawn, doomed       f.Set
		withdrawnMachine, doomedMachine f.Machine
		silence, resume                 func()
	)
	BeforeAll(func() {
		silence, resume = sb.CAPI.Freeze, sb.CAPI.Thaw
		if source == f.MAPI {
			silence, resume = sb.MAPIMachine.Kill, func() { Expect(sb.MAPIMachine.Start(t.Ctx)).To(Succeed()) }
		}
		t = f.New(env)
		edited, withdrawn, doomed = t.Set(t.Name+"-e"), t.Set(t.Name+"-w"), t.Set(t.Name+"-d")
		doomedMachine = t.Machine(t.Name + "-m")
		t.Create(t.WorkerSet("-e", source, 0), t.WorkerSet("-w", source, 1), t.WorkerSet("-d", source, 1), t.Worker("-m", source))
		withdrawnMachine = withdrawn.AwaitMembers(1)[0]
		doomed.AwaitMembers(1)
		t.AwaitSettled(source, edited, withdrawn, doomed)
		t.Until(func(g Gomega) { f.Running(g, doomedMachine) })

		silence()
		all := []f.Pair{edited, withdrawn, doomed, withdrawnMachine, doomedMachine}
		t.Request(target, all...)
		for _, p := range all {
			t.Eventually(f.Authority).WithArguments(p).Should(Equal(mapi.Migrating))
		}
	})

	It("holds the Lease, which tells the story", func() {
		Expect(edited.Holder()).To(MatchRegexp(`^migrate.* \(to %s\)$`, target))
		t.Until(func(g Gomega) {
			g.Expect(edited.Lease().Labels).To(HaveKeyWithValue(lease.StepLabel, "Pause"))
			g.Expect(edited.Lease().Annotations).To(HaveKey(lease.WaitingForAnnotation))
		})
		Expect(edited.Lease().OwnerReferences).To(ConsistOf(HaveField("UID", edited.MAPI().UID)))
	})

	It("mirrors no edit meanwhile", func() {
		for _, side := range f.BothSides {
			t.PastPolicies().Patch(edited.On(side), `{"metadata":{"labels":{"both":%q,%[1]q:""}}}`, side)
		}
		t.Stays(func(g Gomega) {
			g.Expect(edited.On(target).GetLabels()).NotTo(HaveKey(string(source)))
			g.Expect(edited.On(source).GetLabels()).NotTo(HaveKey(string(target)))
		})
	})

	It("rolls back when it is withdrawn, without the silent controller", func() {
		t.Request(source, withdrawn, withdrawnMachine)
		t.Until(func(g Gomega) {
			g.Expect([]f.Side{f.Authority(withdrawn), f.Authority(withdrawnMachine)}).To(HaveEach(source))
			g.Expect(withdrawn.Holder()).To(BeEmpty())
		})
	})

	It("rolls back when the target is deleted", func() {
		deleted := doomed.On(target).GetUID()
		t.Delete(doomed.On(target))
		t.Delete(doomedMachine.On(target))
		t.AwaitWarning("^HandoverRolledBack.*delet")
		t.Until(func(g Gomega) { g.Expect(doomed.On(target).GetUID()).NotTo(Equal(deleted)) })
	})

	It("then completes, keeps both sides' edits, lets the target win a conflict, and frees the Lease", func() {
		resume()
		t.AwaitSettled(target, edited)
		for _, side := range f.BothSides {
			Expect(edited.On(side).GetLabels()).To(And(HaveKey("MachineAPI"), HaveKey("ClusterAPI"), HaveKeyWithValue("both", string(target))))
		}
		t.AwaitWarning("^EditConflict.*both.*(MachineAPI.*ClusterAPI|ClusterAPI.*MachineAPI)")
		t.Eventually(edited.Holder).Should(BeEmpty())
	})

	It("leaves the source of what was withdrawn in charge and unpaused", func() {
		t.AwaitSettled(source, withdrawn, withdrawnMachine)
	})

	It("forwards the Machine's deletion, and terminates nothing for the set's", func() {
		t.AwaitGone(doomedMachine)
		t.ExpectEC2(3, 1)
		Expect(sb.EC2.Running(doomed.Name)).To(HaveLen(1))
	})
}, func(source f.Side) string { return fmt.Sprint("from ", source) }, Entry(nil, f.MAPI), Entry(nil, f.CAPI))

var _ = Describe("With controllers down,", f.NeedsSandbox, func() {
	var t *f.T
	BeforeEach(func() { t = f.New(env) })
	start := func(processes ...*sandbox.Process) {
		for _, p := range processes {
			Expect(p.Start(t.Ctx)).To(Succeed())
		}
	}

	It("a MachineAPI Machine is drained and terminated without sync and migrate, even from Migrating, and its mirror goes later", func() {
		Expect(sb.Migrate.Restart(t.Ctx, "--lease-duration=2s")).To(Succeed())
		t.Create(t.WorkerSet("", f.MAPI, 0), t.Worker("-calm", f.MAPI), t.Worker("-caught", f.MAPI))
		calm, caught := t.Machine(t.Name+"-calm"), t.Machine(t.Name+"-caught")
		for _, machine := range []f.Machine{calm, caught} {
			t.Until(func(g Gomega) { f.Running(g, machine) })
			_, release := machine.RunPod()
			release()
		}
		sb.MAPIMachine.Kill()
		t.Request(f.CAPI, caught)
		t.Eventually(f.Authority).WithArguments(caught).Should(Equal(mapi.Migrating))
		sb.Sync.Kill()
		sb.Migrate.Kill()
		start(sb.MAPIMachine)

		t.Delete(calm.MAPI())
		t.Delete(caught.MAPI())
		t.Until(func(g Gomega) { g.Expect(f.Names(t.Own(&mapiv1.MachineList{}, &corev1.PodList{}))).To(BeEmpty()) })
		Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 2}))
		Expect(t.Own(&clusterv1.MachineList{})).To(HaveLen(2))

		By("launching without them too, but nothing that asks for ClusterAPI")
		t.Create(t.Worker("-capi", f.CAPI))
		t.Set(t.Name).Scale(f.MAPI, 1)
		t.Until(func(g Gomega) { g.Expect(t.Set(t.Name).MAPI().Status.ReadyReplicas).To(BeEquivalentTo(1)) })
		Expect(sb.EC2.Instances(t.Name + "-capi")).To(BeEmpty())
		t.Delete(t.Machine(t.Name + "-capi").MAPI())

		start(sb.Sync)
		t.AwaitGone(calm, caught)
	})

	It("a request that migrate never saw is withdrawn, and an edit to its target is undone", func() {
		set, _ := t.StartSet(f.MAPI, 0)
		sb.Migrate.Kill()
		t.Request(f.CAPI, set)
		t.Label(set.CAPI(), "target")
		t.Label(set.MAPI(), "source")
		t.Until(func(g Gomega) { g.Expect(set.CAPI().Labels).To(And(HaveKey("source"), HaveKey("target"))) })
		t.Request(f.MAPI, set)
		t.AwaitWarning("^EditUndone.*target")
		t.Until(func(g Gomega) {
			f.Settled(g, set, f.MAPI)
			g.Expect(set.CAPI().Labels).NotTo(HaveKey("target"))
		})
	})

	It("a Machine is not taken from ClusterAPI before CAPA has acknowledged, and the request can be withdrawn", f.Slow, func() {
		machine := t.StartMachine(f.CAPI)
		sb.CAPA.Freeze()
		t.Request(f.MAPI, machine)
		t.Eventually(f.Authority).WithArguments(machine).Should(Equal(mapi.Migrating))
		t.Consistently(f.Authority).WithArguments(machine).Should(Equal(mapi.Migrating))
		t.Request(f.CAPI, machine)
		t.AwaitSettled(f.CAPI, machine)
	})

	It("a set that OpenShift's controllers left stuck in Migrating completes", f.Slow, func() {
		set, _ := t.StartSet(f.CAPI, 1)
		sb.Sync.Kill()
		sb.Migrate.Kill()
		stock := t.PastPolicies()
		stock.Patch(set.MAPI(), `{"metadata":{"annotations":{%q:null}},"spec":{"authoritativeAPI":"MachineAPI"}}`, keys.MarkerAnnotation)
		stock.Patch(set.CAPI(), `{"metadata":{"annotations":{%q:""}},"spec":{"deletion":{"order":"Oldest"}}}`, clusterv1.PausedAnnotation)
		stock.Patch(set.MAPI(), `{"spec":{"deletePolicy":"Oldest"}}`)
		t.PatchStatus(set.MAPI(), `{"status":{"authoritativeAPI":"Migrating","synchronizedAPI":null,"conditions":[
			{"type":"Synchronized","status":"False","reason":"FailedToUpdateMAPIMachineSet","severity":"Error","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
		Expect(set.MAPI().Status.SynchronizedGeneration).To(BeNumerically("<", set.CAPI().Generation))
		start(sb.Sync, sb.Migrate)
		t.AwaitSettled(f.MAPI, set)
		Expect(set.MAPI().Spec.DeletePolicy).To(Equal("Oldest"))
		t.ExpectEC2(1, 0)
	})

	It("an undone edit is reported before it is undone, and once, though sync crashes in between", func() {
		set, _ := t.StartSet(f.MAPI, 0)
		sb.Sync.Kill()
		t.Label(set.CAPI(), "stray")
		repair := t.InstallWebhook("machinesets", "!request.dryRun", http.NotFoundHandler())
		DeferCleanup(repair)
		start(sb.Sync)
		t.AwaitWarning("^EditUndone.*stray")
		Expect(set.CAPI().Labels).To(HaveKey("stray"))
		sb.Sync.Kill()
		repair()
		start(sb.Sync)
		t.Until(func(g Gomega) { g.Expect(set.CAPI().Labels).NotTo(HaveKey("stray")) })
		Expect(f.Matching(t.Warnings(), "^EditUndone")).To(HaveLen(1))
	})

	It("migrate frees its Leases when it shuts down, and its successor finishes", func() {
		set, _ := t.StartSet(f.CAPI, 0)
		sb.CAPI.Freeze()
		t.Request(f.MAPI, set)
		t.Eventually(f.Authority).WithArguments(set).Should(Equal(mapi.Migrating))
		Expect(set.Holder()).NotTo(BeEmpty())
		Expect(sb.Migrate.Stop(t.Ctx)).To(Succeed())
		t.Eventually(set.Holder).Should(BeEmpty())
		sb.CAPI.Thaw()
		start(sb.Migrate)
		t.AwaitSettled(f.MAPI, set)
	})

	It("a restart of all three writes nothing to a settled fleet", f.Slow, func() {
		t.StartMixedFleet()
		before := t.AwaitQuiet()
		for _, p := range sb.Controllers() {
			Expect(p.Stop(t.Ctx)).To(Succeed())
		}
		start(sb.Controllers()...)
		for _, p := range sb.Controllers() {
			t.Eventually(p.Metrics).WithContext(t.Ctx).Should(MatchRegexp(`controller_runtime_reconcile_total\{controller="machine",result="\w+"\} [1-9]`), p.Name)
		}
		t.Stays(func(g Gomega) { g.Expect(t.Versions()).To(Equal(before)) })
		for _, p := range sb.Controllers() {
			// Leader election sends a PUT, and a POST for its Event.
			Expect(p.Metrics(t.Ctx)).To(And(ContainSubstring(`method="GET"`), Not(MatchRegexp(`method="(PATCH|DELETE)"`))), p.Name)
		}
	})
})
