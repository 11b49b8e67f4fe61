package test

import (
	"context"
	"fmt"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/process/leaseguard"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const operatorNamespace = "openshift-cluster-api-operator"

var stockLeases = append(stockcontrollers.LifecycleLeases(mapiNamespace), stockcontrollers.MigrationLeases(capiNamespace)...)

var plugin = sync.OnceValues(func() (string, error) { return gexec.Build("../../cmd/kubectl-handover") })

func handover(args ...string) *gexec.Session {
	GinkgoHelper()
	path, err := plugin()
	Expect(err).NotTo(HaveOccurred())
	return start(path, append(args, "--yes")...)
}

func get[T client.Object](ctx context.Context, namespace, name string, into T) T {
	GinkgoHelper()
	Expect(sb.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)).To(Succeed())
	return into
}

func deployment(ctx context.Context, namespace, name string) *appsv1.Deployment {
	GinkgoHelper()
	return get(ctx, namespace, name, &appsv1.Deployment{})
}

func containers(ctx context.Context, namespace, name string) []corev1.Container {
	GinkgoHelper()
	return deployment(ctx, namespace, name).Spec.Template.Spec.Containers
}

func named(name string) OmegaMatcher { return HaveField("Name", name) }

// runPod stands in for the Deployment's controller and the kubelet. The pod ends when stop is called.
func runPod(ctx context.Context, namespace, name string) (stop func()) {
	GinkgoHelper()
	template := deployment(ctx, namespace, name).Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName = namespace, name+"-"
	Expect(sb.Client.Create(ctx, pod)).To(Succeed())
	return func() { Expect(sb.Client.Delete(ctx, pod)).To(Succeed()) }
}

func holders(ctx context.Context) (all []string) {
	GinkgoHelper()
	for _, key := range stockLeases {
		all = append(all, *get(ctx, key.Namespace, key.Name, &coordinationv1.Lease{}).Spec.HolderIdentity)
	}
	return all
}

// versions changes with any write to anything that a takeover touches.
func versions() string {
	GinkgoHelper()
	return oc("get", "--all-namespaces", "-o", `jsonpath={range .items[?(@.metadata.namespace!="kube-system")]}{.metadata.name}={.metadata.resourceVersion} {end}`,
		"deployments,leases,machines.machine.openshift.io") +
		oc("get", "-o", "jsonpath={.items[*].metadata.resourceVersion}", "clusterversions,validatingadmissionpolicybindings")
}

// stockState is all that the way back must restore, less the order of the overrides.
func stockState() []string {
	GinkgoHelper()
	return strings.Split(oc("get", "--all-namespaces", "--selector=!app.kubernetes.io/part-of", "deployments,validatingadmissionpolicybindings",
		"-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.annotations} {.spec}{"\n"}{end}`)+
		oc("get", "clusterversion/version", "-o", `jsonpath={.metadata.annotations}{range .spec.overrides[*]}{"\n"}{@}{end}`), "\n")
}

var _ = Describe("A takeover with Deployments that were applied by hand", Ordered, func() {
	var original []string
	AfterAll(gexec.CleanupBuildArtifacts)

	It("refuses a cluster without the stock Deployments", func() {
		session := handover("install").Wait()
		Expect(session).To(gexec.Exit(1))
		Expect(session.Err).To(gbytes.Say("nothing was changed.*machine-api-operator is missing"))

		oc("apply", "--server-side", "--force-conflicts", "-f", "testdata/stock.yaml")
		original = stockState()
	})

	It("refuses while work is under way, and changes nothing in a dry run", func(ctx context.Context) {
		machine, set := mapiMachine.authority(ctx), mapiSet.authority(ctx)
		Expect(sb.Client.Status().Patch(ctx, machine, mergePatch(`status: {phase: Provisioning}`))).To(Succeed())
		setStatus(ctx, set, "Migrating", "True")
		before := versions()

		session := handover("install").Wait()
		Expect(session).To(gexec.Exit(1))
		Expect(session.Err).To(gbytes.Say(`Machine %s is Provisioning, MachineSet %s is Migrating`, machine.GetName(), set.GetName()))

		Expect(output(handover("install", "--dry-run", "--even-if-busy"))).To(And(
			ContainSubstring("blocks upgrades"), ContainSubstring("capi-installer: scale to 0"), ContainSubstring("machine-api-migration-leader: release")))
		Expect(versions()).To(Equal(before))
	})

	It("goes no further while an operator runs, and frees no Lease while its holder does", func(ctx context.Context) {
		stopOperator, stopControllers := runPod(ctx, operatorNamespace, "capi-operator"), runPod(ctx, mapiNamespace, "machine-api-controllers")
		var session *gexec.Session
		// While our Deployments are new, it gives up sooner: on their pods, which nothing runs here.
		Eventually(func(g Gomega) {
			session = handover("install", "--timeout", "1ns").Wait()
			g.Expect(session).To(gexec.Exit(1))
			g.Expect(session.Err).To(gbytes.Say("gave up after 0s waiting for these pods in openshift-cluster-api-operator to end: capi-operator-"))
		}).Should(Succeed())
		Expect(*deployment(ctx, operatorNamespace, "capi-installer").Spec.Replicas).To(BeEquivalentTo(1))

		stopOperator()
		session = handover("install")
		Eventually(session).Should(gbytes.Say("waiting for .* machine-api-controllers-"))
		Expect(holders(ctx)).To(HaveEach("stock"))
		runPod(ctx, mapiNamespace, "machine-api-controllers") // Its successor stays.
		stopControllers()
		Expect(output(session)).To(ContainSubstring("Stock is stopped"))
		Expect(holders(ctx)).To(HaveEach(""))
	})

	It("has stopped what we replace, and nothing else", func(ctx context.Context) {
		for name, namespace := range map[string]string{"machine-api-operator": mapiNamespace, "capi-operator": operatorNamespace, "capi-installer": operatorNamespace} {
			Expect(*deployment(ctx, namespace, name).Spec.Replicas).To(BeZero(), name)
		}
		Expect(oc("get", "clusterversion/version", "-o", `jsonpath={range .spec.overrides[*]}{.name}={.unmanaged} {end}`)).
			To(Equal("other=true machine-api-operator=true capi-operator=true "))
		Expect(containers(ctx, mapiNamespace, "machine-api-controllers")).To(ConsistOf(
			HaveField("Args", ConsistOf("--leader-elect=true", HavePrefix("--leader-elect-resource-namespace="))),
			named("machine-healthcheck-controller"), named("kube-rbac-proxy-mhc-mtrc")))
		Expect(containers(ctx, capiNamespace, "capi-controllers")).To(ConsistOf(named("capi-controllers")))
		Expect(get(ctx, mapiNamespace, "cluster-api-provider-healthcheck-leader", &coordinationv1.Lease{}).Spec.HolderIdentity).To(HaveValue(Equal("stock")))

		var bindings admissionv1.ValidatingAdmissionPolicyBindingList
		Expect(sb.Client.List(ctx, &bindings)).To(Succeed())
		for _, binding := range bindings.Items {
			redirected := binding.Spec.PolicyName != binding.Name
			Expect(redirected).To(Equal(binding.Name == "stock-with-exemption"), binding.Name)
		}
	})

	It("gives mapi-machine the proxy, which applying again keeps", func(ctx context.Context) {
		Expect(sb.Install(ctx)).To(Succeed())
		Expect(containers(ctx, mapiNamespace, "machine-handover-mapi-machine")[0].Env).To(ConsistOf(named("POD_NAME"), named("HTTPS_PROXY")))
	})

	It("changes nothing when it is run again with our controllers at work", func(ctx context.Context) {
		leases, err := coordinationclient.NewForConfig(sb.Config)
		Expect(err).NotTo(HaveOccurred())
		Expect(leaseguard.NewGuard(leases, stockLeases).Acquire(ctx)).To(Succeed())
		before := versions()
		output(handover("install"))
		Expect(versions()).To(Equal(before))
	})

	It("gives everything back once our pods have ended", func(ctx context.Context) {
		DeferCleanup(sb.Install)
		mirrors := []*unstructured.Unstructured{mapiMachine.mirror(ctx), mapiSet.mirror(ctx), capiMachine.mirror(ctx), capiSet.mirror(ctx), awsMachine.mirror(ctx)}
		stop, before := runPod(ctx, mapiNamespace, "machine-handover-sync"), versions()
		Expect(output(handover("uninstall", "--dry-run"))).To(ContainSubstring("machine-api-controllers: restore"))
		Expect(versions()).To(Equal(before))

		session := handover("uninstall")
		Eventually(session).Should(gbytes.Say("waiting for .* machine-handover-sync-"))
		Expect(holders(ctx)).To(HaveEach(stockcontrollers.Holder))
		stop()
		Expect(output(session)).To(ContainSubstring("Stock is back"))

		Expect(stockState()).To(ConsistOf(original))
		Expect(holders(ctx)).To(HaveEach(""))
		for _, mirror := range mirrors {
			annotations := mirror.GetAnnotations()
			delete(annotations, keys.MarkerAnnotation)
			Expect(fmt.Sprint(get(ctx, mirror.GetNamespace(), mirror.GetName(), mirror).GetAnnotations())).To(Equal(fmt.Sprint(annotations)))
		}

		By("uninstalling, which leaves stock alone")
		oc("delete", "--ignore-not-found", "--wait=false", "-k", "..")
		Expect(stockState()).To(ConsistOf(original))
	})
})
