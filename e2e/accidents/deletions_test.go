package accidents

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/sandbox"
)

func deletionCases(c *f.Cases) {
	for _, side := range f.BothSides {
		c.It(fmt.Sprintf("the mirror of a Machine under %s without a set is denied if it looks like a prune", side), func(t *f.T) {
			mirror := t.StartMachine(side).On(mapi.Other(side))
			denial := deniedFor("looks like a GitOps prune")
			t.Expect(t.Client.Delete(t.Ctx, mirror, client.PropagationPolicy(metav1.DeletePropagationForeground))).To(denial)
			for _, tracking := range []string{`"annotations":{"argocd.argoproj.io/tracking-id":%s}`, `"labels":{"kustomize.toolkit.fluxcd.io/name":%s}`} {
				t.Patch(mirror, `{"metadata":{`+tracking+`}}`, `"nodes"`)
				t.Expect(t.Client.Delete(t.Ctx, mirror)).To(denial)
				t.Patch(mirror, `{"metadata":{`+tracking+`}}`, "null")
			}
			t.ExpectEC2(1, 0)
		})
	}

	c.It("what Cluster API runs is denied where it would terminate against the admin's will", func(t *f.T) {
		set, members := t.StartSet(f.CAPI, 1)
		for _, obj := range []client.Object{set.CAPI(), members[0].CAPI()} {
			t.Expect(t.Client.Delete(t.Ctx, obj, client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(deniedFor("ignores --cascade=orphan"))
		}
		t.Expect(t.Client.Delete(t.Ctx, members[0].AWS())).To(deniedFor("with no drain"))
		name := metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: set.CAPI().Spec.ClusterName}
		for _, obj := range []client.Object{
			&clusterv1.Cluster{ObjectMeta: name}, &awsv1.AWSCluster{ObjectMeta: name}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name.Namespace}},
		} {
			t.Expect(t.Client.Delete(t.Ctx, obj, client.DryRunAll)).To(deniedFor("Cluster API runs Machines"))
		}
		for _, resource := range schemas.OfBoth {
			crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: resource.GroupResource().String()}}
			t.Expect(t.Client.Delete(t.Ctx, crd, client.DryRunAll)).To(deniedFor("uses this kind"))
		}
		t.ExpectEC2(1, 0)
	})

	c.SlowIt("a set under MachineAPI with --cascade=orphan keeps its members of either side for the next of its name", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 2)
		t.HandOver(f.CAPI, members[0])
		t.Delete(set.MAPI(), client.PropagationPolicy(metav1.DeletePropagationOrphan))
		t.AwaitGone(set)
		t.Create(t.WorkerSet("", f.MAPI, 2))
		t.Until(func(g Gomega) {
			g.Expect([]string{membership.SetOf(members[0].MAPI()), membership.SetOf(members[1].MAPI())}).To(HaveEach(set.Name))
		})
		t.ExpectEC2(2, 0)
	})
}

// These run alone, since a sweep is told by what happens in the whole cluster.
var _ = DescribeTable("Deleting a whole kind of mirrors rebuilds them, while deleting one replaces its Machine:", func(side f.Side) {
	t := f.New(env)
	set, members := t.StartSet(side, 2)
	mirrorSide := mapi.Other(side)
	first := []types.UID{members[0].On(mirrorSide).GetUID(), members[1].On(mirrorSide).GetUID()}
	oc(t).Try("delete", "-n", set.On(mirrorSide).GetNamespace(), resourceOf(mirrorSide, "machines"), "--all", "--wait=false")
	t.Until(func(g Gomega) {
		for _, m := range members {
			g.Expect(m.On(mirrorSide).GetUID()).NotTo(BeElementOf(first))
			f.Running(g, m)
		}
	})
	t.AwaitWarning("^DeletionNotForwarded: .*other mirrors were deleted")
	t.ExpectEC2(2, 0)

	t.Delete(members[0].On(mirrorSide))
	t.AwaitGone(members[0])
	t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 3, Terminated: 1}))
}, Entry("Cluster API's", f.MAPI), Entry("Machine API's", f.Slow, f.CAPI))
