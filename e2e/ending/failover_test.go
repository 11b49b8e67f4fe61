package ending

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
)

var _ = Describe("The deployed controllers", f.NeedsSandbox, func() {
	It("finish handovers in both directions when every leader is killed halfway", f.Slow, func(ctx SpecContext) {
		t := f.New(env)
		out, back := t.Set(t.Name+"-out"), t.Set(t.Name+"-back")
		t.Create(t.WorkerSet("-out", f.MAPI, 1), t.WorkerSet("-back", f.CAPI, 1))
		standbys := map[*sandbox.Process]*sandbox.Process{}
		for _, leader := range sb.Controllers() {
			// With the deployed timings a standby would wait for minutes.
			brisk := []string{"--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=10s", "--leader-elect-retry-period=2s"}
			Expect(leader.Restart(ctx, brisk...)).To(Succeed())
			standbys[leader] = leader.Replica()
			Expect(standbys[leader].Start(ctx, brisk...)).To(Succeed())
		}
		leads := func(p *sandbox.Process) string {
			return ptr.Deref(f.Get(t, sandbox.MAPINamespace, "machine-handover-"+p.Name, &coordinationv1.Lease{}).Spec.HolderIdentity, "")
		}
		out.AwaitMembers(1)
		back.AwaitMembers(1)
		outward, homeward := out.Whole(), back.Whole()

		By("holding the handovers at the pause, and editing both targets")
		sb.CAPI.Freeze()
		t.Request(f.MAPI, homeward...)
		t.Eventually(f.Authority).WithArguments(back).Should(Equal(mapi.Migrating))
		sb.MAPIMachine.Freeze()
		t.Request(f.CAPI, outward...)
		t.Until(func(g Gomega) {
			g.Expect([]f.Pair{out, back}).To(HaveEach(WithTransform(f.Authority, Equal(mapi.Migrating))))
			g.Expect([]string{out.Holder(), back.Holder()}).To(HaveEach(HavePrefix(sb.Migrate.Name + " (")))
		})
		t.Patch(out.CAPI(), `{"metadata":{"labels":{"edited":"halfway"}}}`)
		t.Patch(back.MAPI(), `{"metadata":{"labels":{"edited":"halfway"}}}`)

		for leader := range standbys {
			Expect(leads(leader)).To(Equal(leader.Name))
			leader.Kill()
		}
		sb.CAPI.Thaw()
		t.AwaitSettled(f.CAPI, outward...)
		t.AwaitSettled(f.MAPI, homeward...)
		for _, set := range []f.Set{out, back} {
			Expect(f.Condition(set, mapi.HandoverCondition)).To(HavePrefix("True Completed"))
			Expect([]map[string]string{set.MAPI().Labels, set.CAPI().Labels}).To(HaveEach(HaveKeyWithValue("edited", "halfway")))
		}
		t.ExpectEC2(2, 0)
		Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))

		for leader, standby := range standbys {
			Expect(leads(leader)).To(Equal(standby.Name))
			Expect(standby.Stop(ctx)).To(Succeed()) // It releases the Lease, so the next spec need not wait.
		}
	})
})
