// Package incomplete has the specs that need a cluster with a part missing. Each starts its own.
package incomplete

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/sandbox"
)

func TestIncomplete(t *testing.T) { f.RunSuite(t, "incomplete clusters") }

var own *sandbox.Sandbox

var _ = f.ShowLogsOnFailure(&own)

var _ = Describe("An incomplete cluster", func() {
	expectComplaint := func(ctx context.Context, complaint string, processes ...*sandbox.Process) {
		GinkgoHelper()
		for _, p := range processes {
			p.Kill()
			Expect(p.Launch(ctx)).To(Succeed())
		}
		for _, p := range processes {
			Eventually(p.Log).Should(MatchRegexp(complaint), p.Name)
			Expect(p.Ready(ctx)).To(BeFalse(), p.Name)
		}
	}

	It("without Cluster API runs Machines through mapi-machine, while sync and migrate name the missing CRDs", func(ctx SpecContext) {
		own = f.StartSandbox(ctx, "", sandbox.Options{WithoutCAPI: true})
		set := own.WorkerSet("workers", 1)
		Expect(own.Client.Create(ctx, set)).To(Succeed())
		expectComplaint(ctx, "CRD machines.cluster.x-k8s.io is missing", own.Sync, own.Migrate)
		Eventually(func() (int32, error) {
			err := own.Client.Get(ctx, client.ObjectKeyFromObject(set), set)
			return set.Status.ReadyReplicas, err
		}).Should(BeEquivalentTo(1))
		Expect(own.Client.Delete(ctx, set)).To(Succeed())
		Eventually(own.EC2.Instances).WithArguments(set.Name).Should(ConsistOf(HaveField("Terminated", true)))
	})

	It("without the feature gate or the Infrastructure has each controller name them", func(ctx SpecContext) {
		own = f.StartSandbox(ctx, "", sandbox.Options{APIServerOnly: true, WithoutCAPI: true, WithoutFeatureGate: true})
		Expect(own.Client.Delete(ctx, &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}})).To(Succeed())
		expectComplaint(ctx, `no field spec.authoritativeAPI.*Infrastructure \S*cluster\S* is missing`, own.Controllers()...)
	})

	It("whose Cluster API namespace is being deleted does not forward the deletion of a mirror", func(ctx SpecContext) {
		own = f.StartSandbox(ctx, "", sandbox.Options{})
		t := f.New(f.InSandbox(own))
		machine := t.StartMachine(f.MAPI)
		t.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sandbox.CAPINamespace}})
		t.Delete(machine.CAPI()) // As the namespace controller would.
		t.Until(func(g Gomega) { g.Expect(f.Exists(machine.CAPI())).To(BeFalse()) })
		t.ExpectEC2(1, 0)
		Expect(machine.MAPI().DeletionTimestamp).To(BeNil())
	})

	It("whose Machine CRD of Cluster API is removed past the policies terminates nothing under MachineAPI", func(ctx SpecContext) {
		own = f.StartSandbox(ctx, "", sandbox.Options{})
		t := f.New(f.InSandbox(own))
		t.StartMachine(f.MAPI)
		t.ExpectEC2(1, 0) // This starts a watch, which could not be started once the CRD is gone.
		t.Delete(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: policies.Prefix + "crd-in-use"}})
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: schemas.CAPIMachines.GroupResource().String()}}
		t.Eventually(func() error { return t.Client.Delete(ctx, crd) }).Should(Succeed())
		t.AwaitWarning("^DeletionNotForwarded: .*its CRD")
		t.ExpectEC2(1, 0)
	})

	It("whose Cluster is deleted terminates nothing under MachineAPI, and sync and migrate name it", func(ctx SpecContext) {
		own = f.StartSandbox(ctx, "", sandbox.Options{})
		t := f.New(f.InSandbox(own))
		t.Create(t.Worker("-solo", f.MAPI), t.WorkerSet("-set", f.MAPI, 1))
		t.Set(t.Name + "-set").AwaitMembers(1)
		t.Until(func(g Gomega) { f.Running(g, t.Machine(t.Name+"-solo")) })

		cluster := f.Get(t, sandbox.CAPINamespace, sandbox.ClusterName, &clusterv1.Cluster{})
		t.Delete(cluster)
		t.Until(func(g Gomega) {
			g.Expect(f.Names(t.Own(&clusterv1.MachineList{}, &clusterv1.MachineSetList{}))).To(BeEmpty())
			g.Expect(f.Exists(f.Get(t, cluster.Namespace, cluster.Name, &clusterv1.Cluster{}))).To(BeFalse())
		})
		t.ExpectEC2(2, 0)
		Expect(t.Own(&mapiv1.MachineList{})).To(And(HaveLen(2), HaveEach(HaveField("GetDeletionTimestamp()", BeNil()))))
		expectComplaint(ctx, `Cluster \S*sandbox\S* .*missing`, own.Sync, own.Migrate)
	})
})
