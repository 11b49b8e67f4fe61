package badday

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

type outages map[string]sandbox.Outage

func (o outages) begin(t *f.T) {
	for name, outage := range o {
		Expect(process(name).Break(t.Ctx, outage)).To(Succeed())
	}
	Eventually(blamedByStatus).Should(ConsistOf(lo.Keys(o)))
}

func (o outages) end(t *f.T) {
	for name := range o {
		Expect(process(name).Mend(t.Ctx)).To(Succeed())
	}
}

func force(t *f.T) []string {
	return []string{"handover", "migrate", t.Name, "--to", "MachineAPI", "--force", "--timeout", "2m"}
}

func exempted() bool {
	return strings.Contains(f.Shell{Kubeconfig: sb.Kubeconfig, Quiet: true}.Run(0, "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "json").Stdout, "forced-return")
}

func movedSet(t *f.T) (f.Set, []f.Machine) {
	set, members := t.StartSet(f.MAPI, 3)
	t.HandOver(f.CAPI, set.Whole()...)
	awaitHealth()
	return set, members
}

var _ = Describe("A forced return of a set of three", func() {
	DescribeTable("leaves it to Machine API, which scales and drains it, with", func(down outages) {
		t := watched()
		set, members := movedSet(t)
		pod, lift := members[0].RunPod()
		down.begin(t)

		declined := rescuer.Feeding("n\n").Run(1, force(t)...)
		Expect(declined.Stdout).To(ContainSubstring("deletes that manager's pods"))
		Expect(exempted()).To(BeFalse())
		Expect(rescuer.Feeding("y\n").Run(0, force(t)...).Stdout).To(ContainSubstring("Every instance id is unchanged (3 Machines checked)"))
		Expect(exempted()).To(BeFalse())
		Expect(f.Authorities(members)).To(HaveEach(f.MAPI))

		set.Scale(f.MAPI, 4)
		t.Eventually(set.MAPI).Should(HaveField("Status.ReadyReplicas", BeEquivalentTo(4)))
		t.Patch(members[0].MAPI(), `{"metadata":{"annotations":{"machine.openshift.io/delete-machine":"yes"}}}`)
		set.Scale(f.MAPI, 3)
		t.Eventually(members[0].Node).Should(HaveField("Spec.Unschedulable", true))
		t.ExpectDeletionHeld(4)
		lift()
		t.Until(func(g Gomega) { g.Expect(f.Exists(pod()) || f.Exists(members[0].MAPI())).To(BeFalse()) })

		down.end(t)
		t.AwaitGone(members[0])
		set.AwaitMembers(3)
		t.AwaitSettled(f.MAPI, set.Whole()...)
		t.ExpectEC2(4, 1)
	},
		Entry("CAPA hung", f.Slow, outages{"CAPA": sandbox.Hung}),
		Entry("CAPI hung", f.Slow, outages{"CAPI": sandbox.Hung}),
		Entry("CAPA gone and CAPI crashing", outages{"CAPA": sandbox.Gone, "CAPI": sandbox.Crashing}),
	)

	DescribeTable("changes no instance if both managers come back", f.Slow, func(outage sandbox.Outage, reached func(f.Set, *gbytes.Buffer) bool) {
		t := watched()
		set, _ := movedSet(t)
		down := outages{"CAPI": outage, "CAPA": outage}
		down.begin(t)
		plugin := rescuer.Start(append(force(t), "--yes")...)
		Eventually(reached).WithArguments(set, plugin.Out).WithPolling(10 * time.Millisecond).Should(BeTrue())
		down.end(t)
		Expect(f.Ended(plugin).Code).To(BeZero())
		t.AwaitSettled(f.MAPI, set.Whole()...)
		t.ExpectEC2(3, 0)
	},
		Entry("from a hang, while the set waits for its pause", sandbox.Hung, func(set f.Set, _ *gbytes.Buffer) bool { return safety.PausedByUs(set.CAPI()) }),
		Entry("from a hang, while a pod is being deleted", sandbox.Hung, func(_ f.Set, out *gbytes.Buffer) bool {
			return bytes.Contains(out.Contents(), []byte("Deleting its pod"))
		}),
		Entry("between the set and its members", sandbox.Crashing, func(set f.Set, _ *gbytes.Buffer) bool { return f.Authority(set) == f.MAPI }),
		Entry("while the members wait for their pauses", sandbox.Gone, func(set f.Set, _ *gbytes.Buffer) bool {
			return slices.ContainsFunc(set.Members(), func(m f.Machine) bool { return safety.PausedByUs(m.AWS()) })
		}),
	)

	It("resumes after a kill and after an attempt that was rolled back, and nothing goes to Cluster API meanwhile", f.Slow, func(ctx SpecContext) {
		Expect(sb.Migrate.Restart(ctx, "--handover-deadline=5s")).To(Succeed())
		t := watched()
		t.Create(t.WorkerSet("-other", f.MAPI, 0))
		set, _ := movedSet(t)
		down := outages{"CAPI": sandbox.Gone}
		down.begin(t)
		plugin := rescuer.Start(append(force(t), "--yes")...)
		t.Eventually(set.CAPI).WithPolling(10 * time.Millisecond).Should(Satisfy(safety.PausedByUs))
		plugin.Kill()
		t.AwaitCondition(set, mapi.HandoverCondition, "^False RolledBack")
		Expect(blamedByDoctor()).To(ConsistOf("CAPI", "force"))
		t.Request(f.CAPI, t.Set(t.Name+"-other"))
		t.AwaitCondition(t.Set(t.Name+"-other"), mapi.HandoverCondition, "^False Waiting: Cluster API's manager does not answer")

		rescuer.Run(0, append(force(t), "--yes")...)
		Expect(exempted()).To(BeFalse())
		down.end(t)
		t.AwaitSettled(f.MAPI, set.Whole()...)
		t.ExpectEC2(3, 0)
	})

	It("is not held up by a member that Cluster API cannot finish deleting", f.Slow, func() {
		t := watched()
		set, _ := movedSet(t)
		down := outages{"CAPA": sandbox.Gone}
		down.begin(t)
		set.Scale(f.CAPI, 2)
		t.Until(func(g Gomega) { g.Expect(t.Own(&mapiv1.MachineList{})).To(ContainElement(Satisfy(pair.Deleting))) })
		rescuer.Run(0, append(force(t), "--yes")...)
		down.end(t)
		set.AwaitMembers(2)
		t.ExpectEC2(3, 1)
	})
})

var _ = It("A member that never got an instance does not hold up a return, and is deleted only if the admin agrees", f.Slow, func() {
	t := watched()
	set, _ := t.StartSet(f.CAPI, 1)
	sb.EC2.Fail(ec2proxy.Selector{Action: "RunInstances", AccessKey: sandbox.CAPAAccessKey}, ec2proxy.Always, ec2proxy.Error(http.StatusForbidden, "UnauthorizedOperation", "No KMS key for you."))
	set.Scale(f.CAPI, 2)
	Eventually(func() string { return rescuer.Handover(0, "status", t.Name) }).Should(MatchRegexp(`member \S+: CAPA says: .*No KMS key for you`))
	outcomes := func() []history.Entry { return f.Report[status.History](rescuer, "history", t.Name).Results }

	back := []string{"migrate", t.Name, "--to", "MachineAPI"}
	Expect(rescuer.Feeding("y\nn\n").Handover(0, back...)).To(MatchRegexp(`(?s)stays under ClusterAPI, since it never got an instance.*1 moved`))
	Expect(f.Authorities(set.Members())).To(ConsistOf(f.MAPI, f.CAPI))
	Eventually(outcomes).Should(ConsistOf(And(HaveField("Outcome", history.Partial), HaveField("Members", 1), HaveField("LeftBehind", 1))))

	Expect(rescuer.Feeding("y\n").Handover(0, back...)).To(ContainSubstring("deleted "))
	t.Until(func(g Gomega) { g.Expect(f.Authorities(set.Members())).To(ConsistOf(f.MAPI, f.MAPI)) })
	set.AwaitMembers(2)
	Eventually(outcomes).Should(ConsistOf(HaveField("Outcome", history.Completed)))
	t.ExpectEC2(2, 0)
})
