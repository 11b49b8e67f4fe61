package install

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/plugin/doctor"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

var _ = Describe("Stock's operators", f.Slow, func() {
	It("register the webhooks that the sandbox does", func(ctx SpecContext) {
		describe := func(kind, name string) []string {
			const fields = `{.name} {.clientConfig.service.path}{.clientConfig.url} {.rules} {.failurePolicy}`
			text := oc.Run(0, "get", kind+"webhookconfiguration", name, "-o", `jsonpath={range .webhooks[*]}`+fields+`{"\n"}{end}`).Stdout
			return strings.Split(regexp.MustCompile(`https://[^/]+/*`).ReplaceAllString(text, "/"), "\n")
		}
		for _, kind := range []string{"mutating", "validating"} {
			Expect(describe(kind, "machine-api-webhooks")).To(ConsistOf(describe(kind, "machine-api")))
		}
	})

	It("put back what is changed without a takeover", func(ctx SpecContext) {
		migration := "deployment/" + openshift.MigrationDeployment(sb.Release)
		dropContainer := `[{"op":"remove","path":"/spec/template/spec/containers/1"}]`
		oc.Run(0, "scale", "deployment/machine-api-operator", "--replicas=0")
		oc.Run(0, "patch", "deployment/machine-api-controllers", "--type=json", "-p", dropContainer)
		oc.Run(0, "patch", "-n", sandbox.CAPINamespace, migration, "--type=json", "-p", dropContainer)
		oc.Run(0, "patch", "validatingadmissionpolicybinding/machine-api-machine-vap", "--type=merge", "-p", `{"spec":{"policyName":"none"}}`)
		Eventually(stockState).Should(BeComparableTo(original))
	})
})

var _ = Describe("oc handover install", func() {
	BeforeEach(giveBackAfterwards)

	It("changes nothing in a dry run, or without a yes", f.Slow, func() {
		Expect(oc.Handover(0, "doctor")).To(MatchRegexp(`to do +takeover +the cluster can be taken over`))
		Expect(install("--dry-run")).To(And(
			ContainSubstring("Deployment openshift-machine-api/machine-handover-sync: create"), ContainSubstring("which blocks upgrades"),
			ContainSubstring(openshift.MigrationDeployment(sb.Release)+": stop the controllers that we replace"), HaveSuffix("nothing was changed.\n")))
		oc.Feeding("n\n").Handover(1, "install", "--image", image)
		Expect(oc.Run(1, "handover", "install", "--yes").Stderr).To(ContainSubstring("our Deployments are missing: pass --image"))
		Expect(stockState()).To(BeComparableTo(original))
	})

	It("leaves stock running while our image cannot be pulled, and goes on with one that can", f.Slow, func(ctx SpecContext) {
		failed := oc.Run(1, "handover", "install", "--image", sandbox.MissingImage, "--yes", "--timeout", "5s")
		Expect(failed.Stderr).To(And(ContainSubstring("ImagePullBackOff"), ContainSubstring("again to resume")))
		Expect(stockState()).NotTo(ContainSubstring("before-takeover"))
		install()
		Expect(holders(ctx)).To(HaveEach(stockcontrollers.Holder))
	})

	It("takes over for handovers each way, gives back, and takes the same fleet over again", func(ctx SpecContext) {
		oc.Feeding("y\n").Handover(0, "install", "--image", image)
		Expect(holders(ctx)).To(HaveEach(stockcontrollers.Holder))
		Expect(oc.Run(0, "set", "env", "deployment/machine-handover-mapi-machine", "--list").Stdout).To(ContainSubstring("NO_PROXY=.cluster.local"))
		var remaining []string
		for _, obj := range openshift.RemainingPolicies(sb.Release) {
			remaining = append(remaining, obj.GetName())
		}
		bound := strings.Fields(oc.Run(0, "get", "validatingadmissionpolicybindings", "-l", "!app.kubernetes.io/part-of", "-o", "jsonpath={..policyName}").Stdout)
		Expect(f.Matching(bound, `^[^.]*$`)).To(ConsistOf(slices.Compact(remaining)), "the policies that the other suites run under")
		t := f.New(env)
		set, members := t.StartSet(f.MAPI, 1)
		handOverEachWay(t, set)
		Expect(install()).To(ContainSubstring("There is nothing to change."))

		By("uninstalling, with a set under Cluster API")
		t.HandOver(f.CAPI, set)
		Expect(oc.Handover(0, "uninstall", "--dry-run")).To(ContainSubstring("5 objects: remove our markers and records"))
		Expect(holders(ctx)).To(HaveEach(stockcontrollers.Holder))
		oc.Handover(0, "uninstall", "--yes")
		expectGivenBack(ctx)
		for _, obj := range t.Fleet() {
			Expect(obj.GetAnnotations()).NotTo(Or(HaveKey(keys.MarkerAnnotation), HaveKey(keys.RecordAnnotation)))
		}
		Expect(mapi.StateOf(set.MAPI())).To(And(HaveField("Authority", f.CAPI), HaveField("Source", BeEmpty())))
		Eventually(func() error {
			return sb.Client.Patch(ctx, members[0].CAPI(), f.MergePatch(`{"spec":{"failureDomain":"other"}}`), client.DryRunAll)
		}).Should(MatchError(ContainSubstring("cluster-api-machine-vap")), "stock's policies are in force again")

		install()
		t.AwaitSettled(f.CAPI, set)
		t.AwaitSettled(f.MAPI, members[0])
		t.ExpectEC2(1, 0)
		Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
	})

	It("prints the manifests that kustomize builds, whose pods wait for a takeover even when stock's Leases fall free", f.Slow, func(ctx SpecContext) {
		overlay := GinkgoT().TempDir()
		base, err := filepath.Rel(overlay, filepath.Join(sb.Root, "deploy"))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte("resources: ["+base+"]\n"+
			"images: [{name: machine-handover, newName: registry.example.com/machine-handover, newTag: v1}]\n"), 0o600)).To(Succeed())
		quiet := f.Shell{Kubeconfig: os.DevNull, Quiet: true}
		printed := quiet.Handover(0, "install", "--image", image, "-o", "yaml")
		Expect(documents(printed)).To(Equal(documents(quiet.Run(0, "kustomize", overlay).Stdout)))

		oc.Feeding(printed).Run(0, "apply", "-f", "-")
		Eventually(running).Should(HaveLen(3))
		for _, p := range running() {
			Eventually(p.Log).Should(ContainSubstring("take over with oc handover install"))
		}
		Expect(oc.Handover(0, "doctor")).To(ContainSubstring("Our Deployments are applied, and wait for that"))

		By("restarting stock's pods, and freeing their Leases as expiry would")
		for namespace, name := range map[string]string{sandbox.MAPINamespace: "machine-api-controllers", sandbox.CAPINamespace: openshift.MigrationDeployment(sb.Release)} {
			Expect(sb.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(namespace), client.MatchingLabels{"k8s-app": name})).To(Succeed())
		}
		Consistently(holders, 3*time.Second).WithContext(ctx).ShouldNot(ContainElement(stockcontrollers.Holder))
		for _, key := range stockLeases {
			oc.Run(0, "patch", "-n", key.Namespace, "lease/"+key.Name, "--type=merge", "-p", `{"spec":{"holderIdentity":""}}`)
		}
		Consistently(holders, 6*time.Second).WithContext(ctx).ShouldNot(ContainElement(stockcontrollers.Holder))

		oc.Handover(0, "install", "--yes")
		Expect(holders(ctx)).To(HaveEach(stockcontrollers.Holder))
	})

	It("gives back what the first release's script took", f.Slow, func(ctx SpecContext) {
		if sb.Release != "5.0" {
			Skip("that script knew no release without capi-installer")
		}
		script, err := exec.CommandContext(ctx, "git", "-C", sb.Root, "show", "7c8b5cc:deploy/takeover.sh").Output()
		Expect(err).NotTo(HaveOccurred(), "in a shallow clone, run git fetch --unshallow")
		Expect(sb.Install(ctx)).To(Succeed())
		take := exec.CommandContext(ctx, "bash", "-c", string(script), "takeover.sh", "take")
		take.Env = append(sb.Environ(), "PATH="+sb.Tool("")+":"+os.Getenv("PATH"))
		Expect(take.CombinedOutput()).To(ContainSubstring("Stock is stopped"))
		Eventually(holders).WithContext(ctx).Should(HaveEach(stockcontrollers.Holder))
		Expect(strings.Count(oc.Handover(0, "install", "--yes"), "done ")).To(Equal(2), "it knew all but the policies that stop restores")
		Eventually(func() string { return f.Ended(oc.Start("handover", "doctor")).Stdout }).Should(And(ContainSubstring("it is complete"), HaveSuffix("No problem found.\n")))
	})
})

var _ = Describe("After a takeover,", Ordered, f.Slow, func() {
	var (
		t   *f.T
		set f.Set
	)
	BeforeAll(func() {
		giveBackAfterwards()
		install()
		t = f.New(env)
		set, _ = t.StartSet(f.MAPI, 1)
	})
	problems := func(code int) (found []doctor.Check) {
		GinkgoHelper()
		var report doctor.Report
		Expect(json.Unmarshal([]byte(oc.Handover(code, "doctor", "-o", "json")), &report)).To(Succeed())
		for _, check := range report.Checks {
			if check.Result != doctor.OK {
				Expect(check.WayOut).NotTo(BeEmpty())
				found = append(found, check)
			}
		}
		return found
	}
	problem := func(subject, message string) OmegaMatcher {
		return And(HaveField("Subject", subject), HaveField("Message", MatchRegexp(message)))
	}

	It("doctor finds all five controllers at work, and only reads", func() {
		wire := f.ThroughProxy(sb)
		writes := wire.RecordWrites()
		Expect(wire.OC.Handover(0, "doctor")).To(MatchRegexp(`(?s)takeover +it is complete.*sync .*migrate .*mapi-machine .*CAPI .*CAPA .*ok +drains .*No problem found`))
		Expect(writes()).To(BeEmpty())
	})

	It("doctor names the controllers that are not running", func(ctx SpecContext) {
		sb.CAPA.Kill()
		oc.Run(0, "scale", "deployment/machine-handover-migrate", "--replicas=0")
		Eventually(running).Should(HaveLen(2))
		Eventually(func() string { return f.Ended(oc.Start("handover", "doctor")).Stdout }).Should(HaveSuffix("2 problems.\n"))
		Expect(problems(1)).To(ConsistOf(problem("CAPA", "is not running"), problem("migrate", "is not running: it is scaled to 0")))
		Expect(sb.CAPA.Start(ctx)).To(Succeed())
		install()
	})

	It("doctor names the rights that a drain lacks", func() {
		if sb.Release != "5.0" {
			Skip("Cluster API may do anything on this release")
		}
		oc.Run(0, "delete", "clusterrolebinding", "machine-handover-drain")
		Eventually(func() string { return oc.Try("handover", "doctor").Stdout }).Should(HaveSuffix("1 problem.\n"))
		Expect(problems(1)).To(ConsistOf(problem("drains", "capi-controllers may not list pods, .*create pods/eviction")))
		install()
		Eventually(func() int { return oc.Try("handover", "doctor").Code }).Should(BeZero())
	})

	It("doctor names one that runs and does not act, and what waits for it", func() {
		t.HandOver(f.CAPI, set)
		sb.CAPI.Freeze()
		defer sb.CAPI.Thaw()
		t.Request(f.MAPI, set)
		t.Eventually(f.Authority).WithArguments(set).Should(Equal(mapi.Migrating))
		Expect(problems(1)).To(ConsistOf(problem("CAPI", "has not acted on "+set.Name)))
		Expect(oc.Run(1, "handover", "uninstall", "--yes").Stderr).To(ContainSubstring("MachineSet " + set.Name + " is Migrating"))
		sb.CAPI.Thaw()
		t.AwaitSettled(f.MAPI, set)
	})

	It("doctor sees what stock puts back once its overrides are gone, and install stops it again", func(ctx SpecContext) {
		oc.Run(0, "patch", "clusterversion/version", "--type=merge", "-p",
			`{"spec":{"overrides":[{"group":"apps","kind":"Deployment","namespace":"elsewhere","name":"other","unmanaged":true}]}}`)
		Eventually(func() bool { return openshift.Complete(ctx, sb.Client, sb.Release) }).Should(BeTrue())
		Eventually(problems).WithArguments(1).Should(ConsistOf(And(problem("takeover", "has put back"), HaveField("Details", ContainElements(
			HavePrefix("ClusterVersion"), HavePrefix("Deployment openshift-machine-api/machine-api-controllers"), ContainSubstring("machine-api-machine-vap"))))))
		install()
		Expect(problems(0)).To(BeEmpty())
	})

	It("none of our processes exits while the API server is away for a minute", func(ctx SpecContext) {
		before := running()
		Expect(before).To(HaveLen(3))
		sb.KillAPIServer()
		Consistently(running, time.Minute, time.Second).Should(Equal(before))
		Expect(sb.StartAPIServer()).To(Succeed())
		back := time.Now()
		// Until each has renewed, its deadline is still running.
		Eventually(func(g Gomega) {
			var leases coordinationv1.LeaseList
			g.Expect(sb.Client.List(ctx, &leases)).To(Succeed())
			renewed := slices.DeleteFunc(leases.Items, func(l coordinationv1.Lease) bool {
				own := strings.HasPrefix(l.Name, "machine-handover-") || ptr.Deref(l.Spec.HolderIdentity, "") == stockcontrollers.Holder
				return !own || l.Spec.RenewTime.Time.Before(back.Add(-5*time.Second))
			})
			g.Expect(renewed).To(HaveLen(len(before) + len(stockLeases)))
		}).Should(Succeed())
		Expect(running()).To(Equal(before))
		t.Reconnect()
		whole := set.Whole()
		t.Request(f.CAPI, whole...)
		Eventually(func(g Gomega) {
			for _, p := range whole {
				f.Settled(g, p, f.CAPI)
			}
		}, 3*time.Minute).Should(Succeed()) // Every watch has backed off.
	})
})

func documents(manifests string) (all []unstructured.Unstructured) {
	GinkgoHelper()
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var obj unstructured.Unstructured
		Expect(yaml.Unmarshal([]byte(document), &obj)).To(Succeed())
		all = append(all, obj)
	}
	return all
}
