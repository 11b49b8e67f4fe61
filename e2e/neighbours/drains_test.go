package neighbours

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/sandbox"
)

const orderly = "waits for its hook, its budget and its volume, with the rights that Cluster API really has, and goes"

func deleteMovedMember(t *f.T) {
	t.Create(t.WorkerSet("-set", f.MAPI, 1))
	set := t.Set(t.Name + "-set")
	member := set.AwaitMembers(1)[0]
	t.HandOver(f.CAPI, set.Whole()...)
	member.ExpectOrderlyDeletion(func() { set.Scale(f.CAPI, 0) })
	t.AwaitGone(member)
}

var _ = It("Beside three control-plane Machines, a moved member "+orderly, f.Slow, func() {
	t := f.New(env)
	t.StartControlPlane(3)
	deleteMovedMember(t)
})

var _ = Describe("The anchor", func() {
	var t *f.T
	BeforeEach(func() {
		t = f.New(env)
		t.Until(func(g Gomega) { g.Expect(anchor.Holds(t.Anchor())).To(BeTrue()) })
	})

	It("stands in for the control plane, which has no mirror and is never handed over", func() {
		master := t.StartControlPlane(1)[0]
		t.Request(f.CAPI, master)
		t.AwaitCondition(master, mapi.HandoverCondition, "^False Refused.*control-plane")
		t.Request(f.MAPI, master)
		t.Stays(func(g Gomega) {
			g.Expect(f.Names(t.Own(&clusterv1.MachineList{}, &awsv1.AWSMachineList{}))).To(BeEmpty())
		})
		Expect(f.Shell{Kubeconfig: sb.Kubeconfig}.Handover(0, "status")).To(And(ContainSubstring(master.Name), Not(ContainSubstring(anchor.Name))))
	})

	It("is rebuilt and mended, and a handover to ClusterAPI waits for it", f.Slow, func(ctx SpecContext) {
		old := t.Anchor()
		t.Patch(old, `{"metadata":{"labels":{%q:null},"annotations":null,"ownerReferences":null}}`, clusterv1.MachineControlPlaneLabel)
		t.Until(func(g Gomega) {
			g.Expect(t.Anchor()).To(And(Satisfy(anchor.Holds), Satisfy(pair.Shielded), HaveField("Annotations", HaveKey(clusterv1.PausedAnnotation))))
		})

		set, _ := t.StartSet(f.MAPI, 0)
		Expect(sb.Sync.Stop(ctx)).To(Succeed())
		t.Delete(old)
		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting: .*"+anchor.Name)
		Expect(sb.Sync.Start(ctx)).To(Succeed())
		t.AwaitSettled(f.CAPI, set)
		Expect(t.Anchor()).To(And(Satisfy(anchor.Holds), HaveField("UID", Not(Equal(old.UID)))))
	})

	It("cannot be taken away while a Machine needs it, and is no set's member", func() {
		t.StartMachine(f.CAPI)
		denied := MatchError(ContainSubstring("with no drain"))
		t.Eventually(func() error { return t.Client.Delete(t.Ctx, t.Anchor(), client.DryRunAll) }).Should(denied)
		Expect(t.Client.DeleteAllOf(t.Ctx, &clusterv1.Machine{}, client.InNamespace(sandbox.CAPINamespace), client.HasLabels{clusterv1.MachineControlPlaneLabel})).To(denied)
		Expect(t.Client.Patch(t.Ctx, t.Anchor(), f.MergePatch(`{"metadata":{"labels":null}}`))).To(denied)
		Expect(pair.Shielded(t.Anchor())).To(BeTrue())
	})

	It("does not take the mirror of a set's member that is labelled as a master", f.Slow, func() {
		set, members := t.StartSet(f.MAPI, 1)
		t.Patch(members[0].MAPI(), `{"metadata":{"labels":{%q:"master"}}}`, sandbox.TypeLabel)
		t.AwaitCondition(members[0], mapi.SynchronizedCondition, "^False .*loadBalancers")
		Expect(membership.SetOf(members[0].CAPI())).To(Equal(set.Name))
		t.ExpectEC2(1, 0)
	})
})
