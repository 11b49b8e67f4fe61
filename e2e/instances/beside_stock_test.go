package instances

import (
	"io"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/sandbox"
)

var _ = Describe("Beside the stock controllers", f.NeedsSandbox, f.Slow, func() {
	It("ours do nothing, say whom they wait for, and start when the Lease is released", func(ctx SpecContext) {
		t := f.New(env)
		lease := func(key types.NamespacedName) *coordinationv1.Lease {
			return f.Get(t, key.Namespace, key.Name, &coordinationv1.Lease{})
		}
		giveTo := func(holder string, key types.NamespacedName) {
			t.Patch(lease(key), `{"spec":{"holderIdentity":%q,"leaseDurationSeconds":120}}`, holder)
		}
		lifecycle, migration := stockcontrollers.LifecycleLeases(sandbox.MAPINamespace)[2], stockcontrollers.MigrationLeases(sandbox.CAPINamespace)[0]
		for _, p := range sb.Controllers() {
			Expect(p.Stop(ctx)).To(Succeed())
		}
		for _, key := range append(stockcontrollers.LifecycleLeases(sandbox.MAPINamespace), migration) {
			Expect(lease(key).Spec.HolderIdentity).To(HaveValue(Equal(stockcontrollers.Holder)), "%s outlasts a shutdown", key)
		}
		for _, key := range []types.NamespacedName{lifecycle, migration} {
			giveTo("stock-pod", key)
			DeferCleanup(giveTo, stockcontrollers.Holder, key)
		}

		for p, key := range map[*sandbox.Process]types.NamespacedName{sb.MAPIMachine: lifecycle, sb.Sync: migration, sb.Migrate: migration} {
			Expect(p.Launch(ctx)).To(Succeed())
			says := ContainSubstring("the stock Lease %s is held by stock-pod", key)
			Eventually(readinessOf).WithArguments(p).Should(And(HavePrefix("503"), says))
			Expect(p.Log()).To(says)
		}
		created := t.WorkerSet("", f.MAPI, 1)
		t.Create(created)
		set := t.Set(t.Name)
		t.Stays(func(g Gomega) {
			g.Expect(t.Fleet()).To(ConsistOf(WithTransform(metav1.Object.GetResourceVersion, Equal(created.ResourceVersion))))
		})

		By("releasing mapi-machine's Lease alone")
		giveTo("", lifecycle)
		t.Until(func(g Gomega) { g.Expect(set.MAPI().Status.ReadyReplicas).To(BeEquivalentTo(1)) })
		t.Request(f.CAPI, set)
		t.Stays(func(g Gomega) {
			g.Expect(f.Exists(set.CAPI())).To(BeFalse())
			g.Expect(set.MAPI().Status.Conditions).To(ConsistOf(HaveField("Type", BeEquivalentTo("Paused"))))
		})

		By("releasing the other")
		giveTo("", migration)
		t.AwaitSettled(f.CAPI, set)
		Expect(t.EC2()).To(Equal(f.Tally{Launched: 1}))
	})
})

func readinessOf(p *sandbox.Process) (string, error) {
	response, err := http.Get("http://" + p.ProbeAddress + "/readyz")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + ": " + string(body), err
}
