package admin

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/sandbox"
)

// moved hands the test's set over, and returns the receipt.
func moved(t *f.T) string {
	file := t.Name + ".json"
	asOperator.Within(t).Handover(0, "migrate", t.Name, "--to", "ClusterAPI", "--receipt", file, "--yes")
	return file
}

// awaitHarm waits for verify to fail with that text. The history follows a moment behind the cluster.
func awaitHarm(t *f.T, receipt, pattern string) {
	t.Until(func(g Gomega) {
		g.Expect(asReader.Within(t).Try("handover", "verify", receipt)).To(And(HaveField("Code", 1), HaveField("Stdout", MatchRegexp(pattern))))
	})
}

var _ = f.SideBySide(&env, "The audit:", func(c *f.Cases) {
	c.SlowIt("verify passes after scaling down and up, and then names a Machine that was replaced", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 3, func(set *mapiv1.MachineSet) { set.Spec.DeletePolicy = string(mapiv1.OldestMachineSetDeletePolicy) })
		before := set.Members()
		receipt := moved(t)
		for _, replicas := range []int{2, 4} {
			set.Scale(f.CAPI, replicas)
			set.AwaitMembers(replicas)
			t.Expect(asReader.Within(t).Handover(0, "verify", receipt)).To(HaveSuffix("No harm: 2 unchanged, 1 scaled away.\n"))
		}
		victim, _ := lo.Find(before, func(m f.Machine) bool { return f.Exists(m.CAPI()) })
		t.Delete(victim.MAPI())
		t.AwaitGone(victim)
		set.AwaitMembers(4)
		awaitHarm(t, receipt, `MachineLost: Machine `+victim.Name+`: .*not by scaling.\nHarm to 1 Machine: 1 unchanged, 1 scaled away`)
		asReader.Within(t).Handover(2, "verify", receipt, "--accept", "nobody")
		asReader.Within(t).Handover(0, "verify", receipt, "--accept", victim.Name, "--reason", "bad disk")
		t.Expect(asReader.Within(t).Handover(0, "verify", receipt)).To(HaveSuffix("No harm: 1 unchanged, 1 scaled away, 1 accepted.\n"))
	})

	c.SlowIt("verify names a member that was deleted as surplus, after two edits of its set", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1, func(set *mapiv1.MachineSet) { set.Spec.DeletePolicy = string(mapiv1.OldestMachineSetDeletePolicy) })
		file := t.Name + ".json"
		asOperator.Within(t).Handover(0, "migrate", t.Name, "--to", "MachineAPI", "--receipt", file)
		for seconds := range 2 {
			t.Patch(set.MAPI(), `{"spec":{"minReadySeconds":%d}}`, seconds+1)
		}
		t.Patch(members[0].MAPI(), `{"metadata":{"annotations":{"machine.openshift.io/delete-machine":"yes"}}}`)
		stranger := t.Worker("-stranger", f.MAPI)
		stranger.Labels[sandbox.SetLabel] = set.Name
		t.Create(stranger)
		t.AwaitGone(members[0])
		awaitHarm(t, file, `MachineLost: Machine `+members[0].Name)
	})

	c.SlowIt("status, verify and migrate say that an instance was terminated", func(t *f.T) {
		_, members := t.StartSet(f.MAPI, 2)
		receipt := moved(t)
		t.Expect(ec2.NewFromConfig(sb.AWS).TerminateInstances(t.Ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{*members[0].AWS().Spec.InstanceID}})).NotTo(BeNil())
		t.Patch(members[0].AWS(), `{"metadata":{"annotations":{"e2e":"look now, not at the next resync"}}}`)
		awaitHarm(t, receipt, `InstanceLost: Machine `+members[0].Name)
		t.Expect(asReader.Within(t).Handover(0, "status", t.Name)).To(MatchRegexp(members[0].Name + ` .* Failed .*CAPA says: .*terminated`))
		t.Expect(asOperator.Within(t).Handover(0, "migrate", t.Name, "--to", "MachineAPI", "--yes")).To(
			And(ContainSubstring("gone already for "+members[0].Name), Not(ContainSubstring("Every instance id"))))
	})

	c.SlowIt("the last wave is watched too", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		var plugin errgroup.Group
		plugin.Go(func() error {
			result := asOperator.Within(t).Try("handover", "migrate", set.Name, "--to", "ClusterAPI", "--wave", "1", "--soak", "2m", "--yes")
			return lo.Ternary(result.Code == 1 && strings.Contains(result.Stdout, "NodeUnready"), nil, fmt.Errorf("%+v", result))
		})
		t.AwaitSettled(f.CAPI, set.Whole()...)
		t.AwaitQuiet()
		t.PatchStatus(members[0].Node(), `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
		t.Expect(plugin.Wait()).To(Succeed())
	})

	c.SlowIt("the change request leaves the routers' set for last, and its commands work with the Roles", func(t *f.T) {
		infra := t.WorkerSet("-infra", f.MAPI, 1)
		infra.Spec.Template.Spec.Labels = map[string]string{"node-role.kubernetes.io/infra": ""}
		t.Create(infra, t.WorkerSet("-web", f.MAPI, 2))
		t.Set(infra.Name).AwaitMembers(1)
		t.Set(t.Name + "-web").AwaitMembers(2)
		request := asReader.Within(t).Handover(0, "check", infra.Name, t.Name+"-web", "-o", "markdown")
		t.Expect(request).To(MatchRegexp(`(?s)TechPreviewNoUpgrade.*support.*## Git.*\| 1 \| \S+web .*\| 2 \| \S+infra .*the role infra`))
		commands := f.Matching(strings.Split(request, "\n"), "^oc handover ")
		t.Expect(commands).To(HaveLen(10))
		for _, command := range commands {
			command = strings.NewReplacer("receipt.json", t.Name+".json", "10m", "1s", `"$CHANGE"`, "CHG-7").Replace(command)
			asOperator.Within(t).Feeding("y\n").Run(0, strings.Fields(command)[1:]...)
		}
	})

	c.It("verify names a Machine whose Node lost a label, and a second run keeps the receipt", func(t *f.T) {
		_, members := t.StartSet(f.MAPI, 2)
		t.Patch(members[1].Node(), `{"metadata":{"labels":{"example.com/rack":"7"}}}`)
		receipt := moved(t)
		t.Patch(members[1].Node(), `{"metadata":{"labels":{"example.com/rack":null}}}`)
		asOperator.Within(t).Handover(0, "migrate", t.Name, "--to", "ClusterAPI", "--receipt", receipt)
		awaitHarm(t, receipt, `LabelLost: Machine `+members[1].Name+`: .* example.com/rack=7.\nHarm to 1 Machine`)
	})

	c.SlowIt("waves stop when a moved Node turns unready, and so does a second run", func(t *f.T) {
		first, second := t.Set(t.Name+"-a"), t.Set(t.Name+"-b")
		t.Create(t.WorkerSet("-a", f.MAPI, 1), t.WorkerSet("-b", f.MAPI, 1))
		member := first.AwaitMembers(1)[0]
		second.AwaitMembers(1)
		var plugin errgroup.Group
		var result f.Result
		plugin.Go(func() error {
			result = asOperator.Within(t).Try("handover", "migrate", first.Name, second.Name, "--to", "ClusterAPI", "--wave", "1", "--soak", "2m", "--keep-going", "--yes")
			return nil
		})
		t.AwaitSettled(f.CAPI, first.Whole()...)
		t.PatchStatus(member.Node(), `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
		t.Expect(plugin.Wait()).To(Succeed())
		t.Expect(result).To(And(HaveField("Code", 1), HaveField("Stdout", MatchRegexp(`(?s)NodeUnready: Machine `+member.Name+`.*1 not started`))))
		t.Expect(asOperator.Within(t).Handover(1, "migrate", first.Name, second.Name, "--to", "ClusterAPI", "--wave", "1", "--yes")).To(ContainSubstring("NodeUnready"))
		t.Expect(mapi.StateOf(second.MAPI()).Requested).To(Equal(f.MAPI))
	})

	c.SlowIt("history has what was refused, withdrawn, and asked for by other means", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		entries := func() []history.Entry {
			var h status.History
			t.Expect(json.Unmarshal([]byte(asReader.Within(t).Handover(0, "history", set.Name, "-o", "json")), &h)).To(Succeed())
			return h.Results
		}
		t.Patch(set.MAPI(), `{"spec":{"authoritativeAPI":"ClusterAPI","template":{"spec":{"providerSpec":{"value":{"deviceIndex":1}}}}}}`)
		t.Eventually(entries).WithPolling(time.Second).Should(ConsistOf(HaveField("Outcome", history.Refused)))
		asOperator.Within(t).Handover(0, "cancel", set.Name)
		t.Patch(set.MAPI(), `{"spec":{"template":{"spec":{"providerSpec":{"value":{"deviceIndex":0}}}}}}`)
		t.AwaitSettled(f.MAPI, set)
		asOperator.Within(t).Handover(0, "migrate", set.Name, "--to", "ClusterAPI", "--sets-only", "--reason", "a\x1b[2Jb", "--yes")
		t.Eventually(entries).WithPolling(time.Second).Should(HaveExactElements(
			And(HaveField("Outcome", history.Withdrawn), HaveField("User", ""), HaveField("Tool", "admin.test"), HaveField("Detail", ContainSubstring("deviceIndex"))),
			And(HaveField("Outcome", history.Completed), HaveField("User", operator), HaveField("Reason", "a\x1b[2Jb"), HaveField("Members", 0))))
		t.Expect(asReader.Within(t).Handover(0, "history", members[0].Name)).To(ContainSubstring(`a\x1b[2Jb`))
		t.Expect(asOperator.Within(t).Handover(0, "cancel", set.Name)).To(MatchRegexp(`(?s)is split: the set is under ClusterAPI, and 1 Machine under MachineAPI.*--to MachineAPI.*--to ClusterAPI`))
	})
})

var _ = It("verify cannot tell why a Machine went while migrate was down", f.Slow, func(ctx SpecContext) {
	t := f.New(env)
	set, members := t.StartSet(f.MAPI, 1)
	receipt := moved(t)
	Expect(sb.Migrate.Stop(ctx)).To(Succeed())
	set.Scale(f.CAPI, 0)
	t.AwaitGone(members[0])
	set.Scale(f.CAPI, 1)
	awaitHarm(t, receipt, "Cannot tell for 1 Machine")
})
