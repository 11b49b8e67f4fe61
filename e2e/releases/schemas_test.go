package releases

import (
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

func tainted(set *mapiv1.MachineSet) *mapiv1.MachineSet {
	set.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "example.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
	return set
}

var beyond421And422 = []string{"dual stack with IPv6 first", "dual stack with IPv4 first", "taints"}

var _ = DescribeTableSubtree("The schemas of OpenShift", Ordered, ContinueOnFailure, func(name string, tooNew []string) {
	var (
		sb     *sandbox.Sandbox
		strict client.Client
	)
	BeforeAll(func(ctx SpecContext) {
		sb = f.StartSandbox(ctx, "", sandbox.Options{Release: name, APIServerOnly: true})
		strict = client.WithFieldValidation(sb.Client, metav1.FieldValidationStrict)
	})

	It("lack what the table of releases says, in the CRDs and in the OpenAPI documents alike", func(ctx SpecContext) {
		var byWebhook release.Limits
		if name == "4.22" {
			byWebhook = byWebhook.Without(release.Taints)
		}
		read, err := schemas.NewCache(sb.Client, sb.Client, schemas.OfBoth).Limits(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(read.Without(byWebhook.Lacking()...).Lacking()).To(Equal(sb.Limits().Lacking()))
		Eventually(func(g Gomega) {
			published, err := schemas.Published(ctx, discovery.NewDiscoveryClientForConfigOrDie(sb.Config).RESTClient())
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(published).To(HaveLen(len(schemas.OfBoth)))
			var limits release.Limits
			for _, s := range published {
				limits = limits.Without(s.Lacking()...)
			}
			g.Expect(limits.Lacking()).To(Equal(read.Lacking()))
		}).Should(Succeed())
	})

	It("store every conversion case unchanged, but for those that need a newer release", func(ctx SpecContext) {
		Expect(f.ExpectCasesStored(ctx, sb.Client, sb.Limits())).To(ConsistOf(tooNew))
	})

	It("store the status of each mirror, so that copying it again changes nothing", func(ctx SpecContext) {
		var base conversioncases.Case
		converter := base.Converter().Within(sb.Limits())
		mapiMachine, mapiSet := base.MAPIMachine(), base.MAPISet()
		machine, _ := converter.MachineToCAPI(mapiMachine)
		set, _ := converter.MachineSetToCAPI(mapiSet)
		all := []client.Object{machine.Machine, machine.Infra.(*awsv1.AWSMachine), set.MachineSet, mapiSet}
		for _, obj := range all {
			Expect(strict.Create(ctx, obj)).To(Succeed())
			DeferCleanup(sb.Client.Delete, obj)
		}
		mapiMachine.Status.Phase = new(mapiv1.PhaseRunning)
		for i := range 40 { // As on a Node with many egress IPs.
			mapiMachine.Status.Addresses = append(mapiMachine.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: fmt.Sprint("10.0.0.", i)})
		}
		copyAll := func() (before []client.Object) {
			for _, obj := range all {
				before = append(before, pair.Copy(obj))
			}
			converter.MachineStatusToCAPI(mapiMachine, machine)
			converter.MachineSetStatusToCAPI(mapiSet, set.MachineSet)
			converter.MachineSetStatusToMAPI(set.MachineSet, mapiSet)
			return before
		}
		for i, before := range copyAll() {
			Expect(strict.Status().Patch(ctx, all[i], client.MergeFrom(before))).To(Succeed())
		}
		Expect(copyAll()).To(BeComparableTo(all))
	})

	It("remember a handover's source until it has ended", func(ctx SpecContext) {
		set := sb.WorkerSet("moving", 0)
		Expect(strict.Create(ctx, set)).To(Succeed())
		DeferCleanup(sb.Client.Delete, set)
		store := func(authority, source f.Side) mapi.State {
			after := set.DeepCopy()
			mapi.SetAuthority(after, authority, source)
			Expect(mapi.PatchStatus(ctx, strict, sb.Limits(), set, after)).To(Succeed())
			set = after
			return mapi.StateOf(set)
		}
		store(f.MAPI, f.MAPI)
		Expect(store(mapi.Migrating, f.MAPI).Source).To(Equal(f.MAPI))
		store(f.CAPI, f.CAPI)
		Expect(set.Status.Conditions).To(BeEmpty())
		Expect(store(mapi.Migrating, f.CAPI).Source).To(Equal(f.CAPI))
	})

	It("tell check whether a tainted set can move, though its user may only list the fleet", func(ctx SpecContext) {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "reader"}, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{"*"}, Verbs: []string{"list"},
			Resources: []string{"infrastructures", "machines", "machinesets", "clusters", "awsclusters", "awsmachines", "awsmachinetemplates"},
		}}}
		binding := &rbacv1.ClusterRoleBinding{
			ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "reader"}},
		}
		for _, obj := range []client.Object{role, binding, tainted(sb.WorkerSet("gpu", 0))} {
			Expect(sb.Client.Create(ctx, obj)).To(Succeed())
		}
		oc := f.Shell{Kubeconfig: sb.Kubeconfig, User: "reader"}
		Eventually(func() int { return f.Ended(oc.Start("handover", "check", "gpu")).Code }).ShouldNot(Equal(2))
		if !sb.Limits().Lacks(release.Taints) {
			Expect(oc.Handover(0, "check", "gpu")).To(HavePrefix("NAME"))
			oc.Handover(1, "check", "gpu", "--release", "4.22")
			return
		}
		Expect(oc.Handover(1, "check", "gpu")).To(And(HavePrefix("NAME"),
			ContainSubstring("blocker NeedsNewerRelease at spec.template.spec.taints\n    Cluster API cannot hold taints before OpenShift 5.0")))
		var report assess.Report
		Expect(json.Unmarshal([]byte(oc.Handover(0, "check", "gpu", "--release", "5.0", "-o", "json")), &report)).To(Succeed())
		Expect(report.Release).To(And(HaveField("Basis", BeEquivalentTo("Flag")), HaveField("Version", "5.0")))
	})
}, func(name string, _ []string) string { return name },
	Entry(nil, "4.21", beyond421And422), Entry(nil, "4.22", beyond421And422), Entry(nil, "5.0", []string{}))
