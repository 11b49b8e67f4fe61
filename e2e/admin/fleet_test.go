package admin

import (
	"encoding/json"
	"fmt"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/plugin/rollout"
)

var _ = Describe("oc handover, on a fleet of ten sets with one blocked,", Ordered, f.NeedsSandbox, f.Slow, func() {
	const machines = 12
	var (
		t       *f.T
		oc      f.Shell
		fleet   string // Its selector.
		sets    []f.Set
		blocked f.Set
	)
	whole := func(sets ...f.Set) (pairs []f.Pair) {
		for _, set := range sets {
			pairs = append(pairs, set.Whole()...)
		}
		return pairs
	}
	expectUntouched := func(side f.Side, sets ...f.Set) {
		GinkgoHelper()
		for _, p := range whole(sets...) {
			Expect(mapi.StateOf(p.On(f.MAPI))).To(And(HaveField("Requested", side), HaveField("Authority", side)))
		}
	}

	BeforeAll(func() {
		t = f.New(env)
		oc, fleet = f.Shell{Kubeconfig: env.Kubeconfig(), User: pluginUser(t)}, "fleet="+t.Name
		replicas := []int32{3, 1, 1, 1, 1, 1, 1, 1, 1, 1}
		for i, count := range replicas {
			set := t.WorkerSet(fmt.Sprint("-", i), f.MAPI, count)
			set.Labels["fleet"] = t.Name
			t.Configure(&set.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) {
				config.MetadataServiceOptions.Authentication = mapiv1.MetadataServiceAuthenticationRequired
			})
			if i == len(replicas)-1 {
				set.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "node.kubernetes.io/reserved", Effect: corev1.TaintEffectNoSchedule}}
			}
			t.Create(set)
			sets = append(sets, t.Set(set.Name))
		}
		sets, blocked = sets[:len(sets)-1], sets[len(sets)-1]
		for i, set := range sets {
			set.AwaitMembers(int(replicas[i]))
		}
		t.Until(func(g Gomega) { g.Expect(blocked.MAPI().Status.ReadyReplicas).To(BeEquivalentTo(1)) })
	})

	It("names the blocker", func() {
		Expect(oc.Handover(1, "check", "-l", fleet)).To(And(
			MatchRegexp(sets[0].Name+` +3 +ClusterAPI +ready\n`), MatchRegexp(blocked.Name+` +1 +ClusterAPI +blocked\n`),
			ContainSubstring("at spec.template.spec.taints[0].key"), ContainSubstring("Way out: "), HaveSuffix("9 ready, 1 blocked.\n")))
		Expect(oc.Handover(0, "status", "-l", fleet)).To(MatchRegexp(blocked.Name + ` +MachineAPI +1 +0 +False .*taints`))
		Expect(oc.Run(0, "__complete", "handover", "status", t.Name).Stdout).To(ContainSubstring(blocked.Name + "\n"))
	})

	It("changes nothing when blocked, in a dry run, or without a yes", func() {
		Expect(oc.Handover(1, "migrate", "-l", fleet, "--to", "ClusterAPI", "--yes")).To(ContainSubstring("pass --keep-going"))
		Expect(oc.Handover(0, "migrate", sets[0].Name, "--to", "ClusterAPI", "--dry-run")).To(ContainSubstring("Would move 1 set and 3 Machines"))
		oc.Feeding("n\n").Handover(1, "migrate", sets[0].Name, "--to", "ClusterAPI")
		oc.Handover(2, "migrate", sets[0].Name, "--to", "ClusterAPI")
		Expect(oc.Handover(1, "retire", sets[0].Name, "--yes")).To(ContainSubstring("refused"))
		expectUntouched(f.MAPI, append(sets, blocked)...)
	})

	It("moves a set alone, and will not retire it before its members", func() {
		oc.Handover(0, "migrate", sets[0].Name, "--to", "ClusterAPI", "--sets-only", "--yes")
		Expect(oc.Handover(0, "status", sets[0].Name)).To(MatchRegexp(`(?s) +ClusterAPI +3 +0 +True .*MEMBER.* +MachineAPI +True +Running +i-`))
		Expect(oc.Handover(1, "retire", sets[0].Name, "--yes")).To(ContainSubstring("not every member"))
		Expect(oc.Feeding("y\n").Handover(0, "migrate", sets[0].Name, "--to", "ClusterAPI")).To(HaveSuffix("Every instance id is unchanged (3 Machines checked).\n"))
		t.AwaitSettled(f.CAPI, whole(sets[0])...)
	})

	It("starts nothing new after Ctrl-C, and says what is in flight", func() {
		sb.MAPIMachine.Freeze()
		defer sb.MAPIMachine.Thaw()
		migration := oc.Start("handover", "migrate", "-l", fleet, "--to", "ClusterAPI", "--keep-going", "--max-parallel", "2", "--yes")
		t.Until(func(g Gomega) {
			g.Expect(sets[1].Lease().Labels).To(ContainElement("Pause"))
			g.Expect(f.Authority(sets[2])).To(Equal(mapi.Migrating))
		})
		Expect(oc.Handover(0, "status", "-l", fleet)).To(MatchRegexp(sets[1].Name + ` +MachineAPI->ClusterAPI +1 +0 +\w+ +migrate\S* +Pause +1/1 +- +\d+s +mapi-machine +mapi-machine has not`))

		Expect(f.Ended(migration.Interrupt())).To(And(HaveField("Code", 1), HaveField("Stdout", And(
			MatchRegexp(`(?s)Interrupted.*Still in flight.*\n  %s +to ClusterAPI +InProgress.*\n  %s +to ClusterAPI`, sets[1].Name, sets[2].Name),
			ContainSubstring("1 already there, 2 unfinished, 6 not started, 1 blocked.")))))
		sb.MAPIMachine.Thaw()
		t.AwaitSettled(f.CAPI, sets[1], sets[2])
		expectUntouched(f.MAPI, sets[3:]...)
	})

	It("resumes, and also moves a member that is launching meanwhile", func() {
		release := sb.Kubelet.Withhold(sets[3].Name)
		sets[3].Scale(f.MAPI, 2)
		t.Until(func(g Gomega) { g.Expect(sets[3].Members()).To(HaveLen(2)) })
		migration := oc.Start("handover", "migrate", "-l", fleet, "--to", "ClusterAPI", "--keep-going", "--yes")
		Eventually(migration).Should(gbytes.Say(sets[3].Name + `: waiting: member \S+ the Machine has no Node yet`))
		release()

		Expect(f.Ended(migration)).To(And(HaveField("Code", 1), HaveField("Stdout",
			MatchRegexp(`8 moved, 1 already there, 1 blocked.\nEvery instance id is unchanged`))))
		t.AwaitSettled(f.CAPI, whole(sets...)...)
		expectUntouched(f.MAPI, blocked)
	})

	It("times out while Cluster API does not answer, and cancels the request", func() {
		sb.CAPI.Freeze()
		defer sb.CAPI.Thaw()
		Expect(oc.Handover(1, "migrate", sets[1].Name, "--to", "MachineAPI", "--yes", "--timeout", "2s")).To(MatchRegexp(`(?s)Timed out.*Still in flight`))
		Expect(oc.Handover(0, "cancel", "-l", fleet)).To(Equal(sets[1].Name + ": withdrawn, ClusterAPI stays in charge\n"))
		sb.CAPI.Thaw()
		t.AwaitSettled(f.CAPI, whole(sets[1])...)
	})

	It("takes the fleet back", func() {
		Expect(oc.Handover(0, "check", "-l", fleet, "--to", "MachineAPI")).To(HaveSuffix("9 ready, 1 already there.\n"))
		var report rollout.Rollout
		Expect(json.Unmarshal([]byte(oc.Handover(0, "migrate", "-l", fleet, "--to", "MachineAPI", "--max-parallel", "9", "--yes", "-o", "json")), &report)).To(Succeed())
		Expect(report.Count(rollout.Moved)).To(Equal(len(sets)))
		Expect(report.Instances).To(And(HaveField("Unchanged", machines), HaveField("Changed", BeEmpty())))
		t.AwaitSettled(f.MAPI, whole(sets...)...)
	})

	It("retires the nine, and no instance was ever touched", func() {
		oc.Handover(1, "migrate", "-l", fleet, "--to", "ClusterAPI", "--keep-going", "--max-parallel", "9", "--yes")
		args, pairs := []string{"retire", "--yes"}, whole(sets...)
		for _, set := range sets {
			args = append(args, set.Name)
		}
		Expect(oc.Handover(0, args...)).To(And(
			MatchRegexp(`Goes.*\n +machineset.machine.openshift.io/`+sets[0].Name), MatchRegexp(`Stays.*\n +machineset.cluster.x-k8s.io/`+sets[0].Name),
			HaveSuffix("Every instance id is unchanged (%d Machines checked).\n", machines)))
		t.Until(func(g Gomega) {
			for _, p := range pairs {
				g.Expect(f.Exists(p.On(f.MAPI))).To(BeFalse())
				g.Expect(p.CAPIParts()).To(HaveEach(And(Satisfy(f.Exists), HaveField("DeletionTimestamp", BeNil()))))
			}
		})
		t.ExpectEC2(machines+1, 0)
		Expect(oc.Handover(0, "status", "-l", fleet)).To(MatchRegexp(sets[0].Name + ` +ClusterAPI +0 +3 +NoMirror`))
		Expect(oc.Handover(0, "retire", sets[0].Name)).To(ContainSubstring("already retired"))
	})

	It("brings a retired set back by the way out that check gives", func() {
		wayOut := regexp.MustCompile(`Way out: .*: oc handover (mirror) (\S+)`).
			FindStringSubmatch(oc.Handover(1, "check", sets[0].Name, "--to", "MachineAPI"))
		Expect(wayOut).NotTo(BeEmpty())
		f.Shell{Kubeconfig: env.Kubeconfig()}.Handover(0, wayOut[1:]...)
		oc.Handover(0, "migrate", sets[0].Name, "--to", "MachineAPI", "--yes")
		t.AwaitSettled(f.MAPI, whole(sets[0])...)
		Expect(t.EC2()).To(Equal(f.Tally{Launched: machines + 1}))
	})
})

// pluginUser returns a user who has only the rights that docs/plugin.md lists.
func pluginUser(t *f.T) string {
	both, read := []string{"machines", "machinesets"}, []string{"list", "watch"}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: t.Name}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"config.openshift.io"}, Resources: []string{"infrastructures"}, Verbs: read},
		{APIGroups: []string{"machine.openshift.io"}, Resources: both, Verbs: []string{"get", "list", "watch", "patch"}},
		{APIGroups: []string{"machine.openshift.io"}, Resources: []string{"machinesets"}, Verbs: []string{"delete"}},
		{APIGroups: []string{"cluster.x-k8s.io"}, Resources: append(both, "clusters"), Verbs: read},
		{APIGroups: []string{"infrastructure.cluster.x-k8s.io"}, Resources: []string{"awsclusters", "awsmachines", "awsmachinetemplates"}, Verbs: read},
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: read},
	}}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: t.Name}},
	}
	t.Create(role, binding)
	DeferCleanup(func() {
		t.Delete(binding)
		t.Delete(role)
	})
	return t.Name
}
