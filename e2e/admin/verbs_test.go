package admin

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
)

var _ = Describe("oc handover", func() {
	var oc f.Shell
	BeforeEach(func() { oc = f.Shell{Kubeconfig: env.Kubeconfig()} })

	It("converts a set and a Machine into manifests that launch, and those back into manifests that launch", f.Slow, func() {
		t := f.New(env)
		set, machine := t.WorkerSet("-set", "", 1), t.Worker("-alone", "")
		set.APIVersion, set.Kind, machine.APIVersion, machine.Kind = mapiv1.GroupVersion.String(), "MachineSet", mapiv1.GroupVersion.String(), "Machine"
		written, err := yaml.Marshal([]client.Object{set, machine})
		Expect(err).NotTo(HaveOccurred())

		there := oc.Feeding(string(written)).Run(0, "handover", "convert", "-f", "-")
		Expect(there.Stdout).NotTo(MatchRegexp(`status:|paused|mirror`))
		oc.Feeding(there.Stdout).Run(0, "apply", "--validate=strict", "-f", "-")
		back := oc.Feeding(there.Stdout).Handover(0, "convert", "-f", "-")
		oc.Feeding(strings.ReplaceAll(back, t.Name, t.Name+"-back")).Run(0, "apply", "--validate=strict", "-f", "-")

		t.Until(func(g Gomega) {
			g.Expect(t.Own(&clusterv1.MachineList{})).To(And(HaveLen(4), HaveEach(HaveField("Status.Phase", "Running"))))
		})
		Expect(t.EC2()).To(Equal(f.Tally{Launched: 4}))
	})

	It("follows a set with status -w, escapes its conditions, and says when a controller stops", f.NeedsSandbox, f.Slow, func(ctx SpecContext) {
		t := f.New(env)
		set, _ := t.StartSet(f.MAPI, 0)
		watch := oc.Start("handover", "status", set.Name, "-w")
		Eventually(watch).Should(gbytes.Say(set.Name + ` +MachineAPI +0 +0 +True`))
		Expect(watch.Err.Contents()).To(BeEmpty())

		Expect(sb.Migrate.Stop(ctx)).To(Succeed())
		Eventually(watch.Err).Should(gbytes.Say("migrate is not running"))
		t.Request(f.CAPI, set)
		Eventually(watch).Should(gbytes.Say(`MachineAPI->ClusterAPI .* migrate has yet to answer`))
		t.Until(func(g Gomega) {
			before, after := set.MAPI(), set.MAPI()
			mapi.SetHandover(after, mapi.ReasonWaiting, "\x1b]0;owned\a")
			g.Expect(mapi.PatchStatus(ctx, t.Client, sb.Limits(), before, after)).To(Succeed())
		})
		Eventually(watch).Should(gbytes.Say(`\\x1b\]0;owned\\a`))

		Expect(sb.Migrate.Start(ctx)).To(Succeed())
		Eventually(watch).Should(gbytes.Say(set.Name + ` +ClusterAPI +0 +0 +True`))
		Eventually(watch.Err).Should(gbytes.Say("migrate is running again"))
		Expect(f.Ended(watch.Interrupt())).To(And(HaveField("Code", 0), HaveField("Stdout", Not(ContainSubstring("\x1b")))))
	})

	It("assesses a cluster that has neither Cluster API nor the feature gate", f.NeedsSandbox, f.Slow, func(ctx SpecContext) {
		plain, err := sandbox.Start(ctx, sandbox.Options{APIServerOnly: true, WithoutCAPI: true, WithoutFeatureGate: true})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(plain.Stop)
		good, bad := plain.WorkerSet("good", 0), plain.WorkerSet("bad", 0)
		value := bad.Spec.Template.Spec.ProviderSpec.Value
		value.Raw = []byte(strings.Replace(string(value.Raw), sandbox.CredentialsSecret, "team-credentials", 1))
		master := &mapiv1.Machine{ObjectMeta: plain.WorkerSet("master-0", 0).ObjectMeta, Spec: good.Spec.Template.Spec}
		master.Labels[sandbox.RoleLabel] = "master"
		for _, obj := range []client.Object{good, bad, master} {
			Expect(plain.Client.Create(ctx, obj)).To(Succeed())
		}

		oc.Kubeconfig = plain.Kubeconfig
		Expect(oc.Handover(1, "check")).To(And(
			MatchRegexp(`bad +0 +ClusterAPI +blocked\ngood +0 +ClusterAPI +ready`), ContainSubstring("team-credentials"),
			ContainSubstring("Left out 1 control-plane Machine"), ContainSubstring("does not run Cluster API yet")))
		Expect(oc.Handover(0, "convert", "good")).To(ContainSubstring("clusterName: " + sandbox.ClusterName))
		Expect(oc.Handover(0, "status")).To(MatchRegexp(`good +MachineAPI +0 +0 +NoMirror`))
		Expect(oc.Handover(1, "migrate", "good", "--to", "ClusterAPI", "--yes")).To(ContainSubstring("Nothing can move yet"))
		Expect(oc.Run(2, "handover", "check", "missing").Stderr).To(ContainSubstring(`no MachineSet or Machine "missing"`))
		Expect(oc.Run(2, "handover", "check", "--as", "nobody").Stderr).To(ContainSubstring("forbidden"))
	})
})
