package upgrade

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

var _ = It("A backup without records restores in the orders that its release documented", f.Slow, func(ctx SpecContext) {
	if strings.HasSuffix(*earlier, "7c8b5cc") {
		Skip("that release promised no restore")
	}
	startEarlier(ctx, "")
	fleets, backups := map[string]*f.T{}, map[string]f.Backup{}
	for _, order := range []string{"by name, as Velero", "Machine API first", "Cluster API first"} {
		t := f.New(f.InSandbox(sb))
		t.StartMixedFleet()
		t.StartOutsider(t.Set(t.Name + "-c").CAPI())
		t.AwaitQuiet()
		fleets[order], backups[order] = t, t.BackUp()
		Expect(backups[order][f.MAPIMachines]).NotTo(ContainElement(HaveField("GetAnnotations()", HaveKey(keys.RecordAnnotation))))
	}
	replaceControllers()
	for _, t := range fleets {
		t.Lose(sb)
	}
	for _, p := range sb.Controllers() {
		Expect(p.Start(ctx)).To(Succeed())
	}
	for order, t := range fleets {
		t.Restore(backups[order], f.RestoreOrders[order], f.Keeping{})
		t.Eventually(t.Fleet).ShouldNot(ContainElement(Satisfy(func(obj client.Object) bool { return role.Held(obj) })), order)
		t.AwaitSettled(f.MAPI, t.Set(t.Name+"-m"), t.Machine(t.Name+"x"))
		t.AwaitSettled(f.CAPI, t.Set(t.Name+"-c"))
		t.ExpectEC2(5, 0)
	}
})
