package admin

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
)

// The guide quotes this spec's output, which go test -v ./e2e/admin -ginkgo.v shows.
var _ = It("takes twelve sets from a kustomize repository to Cluster API and to the audit", func() {
	const sets, machines, rehearsals = 12, 13, 2
	t := f.New(env)
	t.Name = "shop"
	objects := repository(t)
	commit(suiteDir, objects)
	f.Shell{Kubeconfig: sb.Kubeconfig, Dir: suiteDir, Quiet: true}.Run(0, "apply", "-k", "prod")
	var pairs []f.Pair
	for _, obj := range objects[:sets] {
		t.Set(obj.GetName()).AwaitMembers(int(*obj.(*mapiv1.MachineSet).Spec.Replicas))
		pairs = append(pairs, t.Set(obj.GetName()).Whole()...)
	}
	bastion := t.Machine("shop-bastion")
	t.Until(func(g Gomega) { f.Running(g, bastion) })
	t.AwaitSettled(f.MAPI, pairs...)

	By("check")
	for _, source := range [][]string{{"-k", "prod"}, nil} {
		Expect(asReader.Handover(0, append([]string{"check"}, source...)...)).To(And(
			ContainSubstring("Autoscaler shop-batch, for shop-batch\n"), ContainSubstring("HealthCheck shop-api, for shop-api\n"),
			ContainSubstring("HookOwner db-operator, for shop-db\n"), ContainSubstring("Spot, for shop-spot\n"),
			ContainSubstring("GitOps Argo CD, for shop-ledger\n"), ContainSubstring("GitOps Flux, for shop-search\n"),
			ContainSubstring("PinnedAuthority MachineAPI, for shop-search\n")))
	}
	Expect(report[assess.Report](asReader, 0, "check").DryRun.Skipped).To(ContainSubstring("cannot patch"))
	checked := report[assess.Report](asOperator, 0, "check")
	withMembers := lo.CountBy(checked.Results, func(r assess.Result) bool { return r.Kind == pair.MachineSet && r.Machines > 0 })
	Expect(checked.DryRun).To(Equal(&assess.DryRun{Tried: sets + withMembers + 1}))
	Expect(asOperator.Handover(0, "check", "-o", "markdown")).To(MatchRegexp(`(?s)## Scope.*## Risks.*## Order.*## Commands.*## The way back`))
	Expect(asReader.Handover(0, "diff", "-k", "prod")).To(BeEmpty())
	Expect(asReader.Handover(1, "diff", "-k", "base")).To(MatchRegexp(`^shop-cache .*\n.*instanceType\n.*"r5.large"\n.*"m6i.xlarge"\n$`))

	By("rehearse")
	Expect(asOperator.Feeding("y\n").Handover(0, "rehearse", "shop-gpu", "shop-spot")).To(HaveSuffix("2 passed (0 with differences), 0 failed, 0 not started.\n"))

	By("migrate")
	labelsBefore := t.Set("shop-infra").Members()[0].Node().Labels
	move := []string{"migrate", "--all", "--to", "ClusterAPI", "--reason", "CHG-1042", "--receipt", "before.json", "--yes"}
	asReader.Handover(1, "migrate", "shop-api", "--to", "ClusterAPI", "--yes")
	Expect(asOperator.Handover(0, append(move, "--exclude", "shop-db", "--wave", "4", "--soak", "2s")...)).To(
		MatchRegexp(`(?s)Wave 1 of 3 is through.*Wave 2 of 3 is through.*12 moved`))
	Expect(asReader.Handover(0, "status")).To(HaveSuffix("Under ClusterAPI: 11 of 12 sets, 12 of 13 Machines. Ready: 13 of 13. Waiting: 0.\n"))
	sb.MAPIMachine.Freeze()
	asOperator.Handover(1, "migrate", "shop-db", "--to", "ClusterAPI", "--reason", "CHG-1042", "--timeout", "3s", "--yes")
	Eventually(func() string { return asReader.Handover(0, "status", "shop-db") }).Should(MatchRegexp(`Pause +1/1 +- +\d+s +mapi-machine +mapi-machine has not`))
	asOperator.Handover(0, "cancel", "shop-db")
	sb.MAPIMachine.Thaw()
	t.AwaitSettled(f.MAPI, t.Set("shop-db"))
	Expect(asOperator.Handover(0, move...)).To(ContainSubstring("1 moved, 12 already there"))
	t.AwaitSettled(f.CAPI, append(pairs, bastion)...)
	foretold, _ := lo.Find(checked.Results, func(r assess.Result) bool { return r.Name == "shop-infra" })
	t.Until(func(g Gomega) {
		gained := lo.OmitByKeys(t.Set("shop-infra").Members()[0].Node().Labels, lo.Keys(labelsBefore))
		g.Expect(lo.Keys(gained)).To(ConsistOf(foretold.NodeChanges.Labels))
	})

	By("verify")
	Expect(asReader.Handover(0, "verify", "before.json")).To(HaveSuffix("No harm: %d unchanged, 0 scaled away.\n", machines))

	By("convert, apply and diff")
	Expect(asReader.Handover(1, "diff", "-k", "prod")).To(MatchRegexp(`^shop-search .*would ask for a handover\n  spec.authoritativeAPI\n.*\n.*\n$`))
	asReader.Handover(0, "convert", "--all", "--output-dir", "cluster-api")
	Expect(os.ReadFile(filepath.Join(suiteDir, "cluster-api/shop-batch.yaml"))).NotTo(MatchRegexp(`replicas|vCPU|capacity\.|max-size`))
	Expect(os.ReadFile(filepath.Join(suiteDir, "cluster-api/shop-ledger.yaml"))).To(And(ContainSubstring("Prune=false"), Not(ContainSubstring("tracking-id"))))
	asOperator.Run(0, "apply", "-k", "cluster-api", "--as", operator)
	Expect(asReader.Handover(0, "diff", "-k", "cluster-api")).To(BeEmpty())
	asReader.Handover(0, "convert", "-k", "prod", "--output-dir", "from-git")
	Expect(asReader.Handover(0, "diff", "-f", "from-git")).To(BeEmpty())
	t.Patch(t.Set("shop-web").CAPI(), `{"spec":{"template":{"metadata":{"labels":{"tier":"edge"}}}}}`)
	Expect(asReader.Handover(1, "diff", "-k", "cluster-api")).To(MatchRegexp(`^shop-web .*\n  spec.template.metadata.labels\[tier\]\n.*"edge"\n.*not set\n$`))

	By("retire")
	Expect(asOperator.Handover(1, "retire", "--all", "--yes")).To(MatchRegexp(`(?s)shop-batch: refused: .*--accept-loss autoscaler.*Nothing was changed`))
	Expect(asOperator.Handover(0, "retire", "--all", "--reason", "CHG-1042", "--accept-loss", "autoscaler,repair", "--yes")).To(HaveSuffix("Every instance id is unchanged (%d Machines checked).\n", machines))
	t.Until(func(g Gomega) { g.Expect(t.Own(&mapiv1.MachineSetList{}, &mapiv1.MachineList{})).To(BeEmpty()) })
	asReader.Handover(0, "verify", "before.json")

	By("history")
	Eventually(historyOf).WithArguments("shop-db").Should(ContainElement(HaveField("Members", 1)))
	Eventually(historyOf).WithArguments("shop-bastion").Should(ContainElement(HaveField("Outcome", history.Retired)))
	entries := historyOf(lo.Map(objects[:sets+1], func(obj client.Object, _ int) string { return obj.GetName() })...)
	Expect(entries).To(HaveEach(And(HaveField("User", operator), HaveField("Reason", "CHG-1042"))))
	Expect(lo.CountValuesBy(entries, func(e history.Entry) history.Outcome { return e.Outcome })).To(
		Equal(map[history.Outcome]int{history.Completed: sets + 1, history.Withdrawn: 1, history.Retired: sets + 1}))
	Expect(asReader.Handover(0, "history", "shop-api", "shop-db")).To(ContainSubstring("no substitute for the audit log"))

	By("the way back")
	Expect(t.Own(&clusterv1.MachineHealthCheckList{})).To(HaveLen(lo.Ternary(sb.Release == "5.0", 0, 1)), "5.0 allows no such check")
	asOperator.Handover(0, "migrate", "shop-api", "machine/shop-bastion", "--to", "MachineAPI", "--unretire", "--yes")
	t.AwaitSettled(f.MAPI, append(t.Set("shop-api").Whole(), bastion)...)
	Expect(t.Own(&clusterv1.MachineHealthCheckList{})).To(BeEmpty())
	asReader.Handover(0, "verify", "before.json")
	Expect(t.EC2()).To(Equal(f.Tally{Launched: machines + rehearsals, Terminated: rehearsals}))
})
