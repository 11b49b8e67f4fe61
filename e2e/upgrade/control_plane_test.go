package upgrade

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/sandbox"
)

// startMirroredControlPlane returns three control-plane Machines once the earlier sync has mirrored them.
func startMirroredControlPlane(t *f.T) []f.Machine {
	masters := t.StartControlPlane(3)
	t.Until(func(g Gomega) {
		for _, m := range masters {
			g.Expect(m.CAPI().Labels).To(HaveKey(clusterv1.MachineControlPlaneLabel))
			g.Expect(f.Exists(m.AWS())).To(BeTrue())
		}
	})
	return masters
}

// watchDrains returns a check that from now on, at every revision, Cluster API has had a control-plane Machine.
func watchDrains(t *f.T, masters []f.Machine) (expectAlwaysOn func()) {
	labelled := []client.ListOption{client.InNamespace(sandbox.CAPINamespace), client.HasLabels{clusterv1.MachineControlPlaneLabel}}
	list, active := &clusterv1.MachineList{}, sets.New[string]()
	t.Expect(t.Client.List(t.Ctx, list, labelled...)).To(Succeed())
	for _, machine := range list.Items {
		active.Insert(machine.Name)
	}
	t.Expect(active).To(HaveLen(len(masters)))
	changes, err := t.Client.Watch(t.Ctx, list, append(labelled, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})...)
	t.Expect(err).NotTo(HaveOccurred())
	return func() {
		defer changes.Stop()
		for !active.Equal(sets.New(anchor.Name)) {
			var change watch.Event
			t.Eventually(changes.ResultChan()).Should(Receive(&change))
			if machine := change.Object.(*clusterv1.Machine); change.Type != watch.Deleted && machine.DeletionTimestamp == nil {
				active.Insert(machine.Name)
			} else {
				t.Expect(active.Delete(machine.Name)).NotTo(BeEmpty(), "drains were off once %s was deleted", machine.Name)
			}
		}
	}
}

func mirrorsAreGone(masters []f.Machine) bool {
	return !slices.ContainsFunc(masters, func(m f.Machine) bool { return f.Exists(m.CAPI()) || f.Exists(m.AWS()) })
}

func expectUnharmed(t *f.T, masters []f.Machine) {
	t.ExpectEC2(len(masters), 0)
	for _, m := range masters {
		t.Expect(m.MAPI()).To(And(Satisfy(f.Exists), Satisfy(pair.Present), HaveField("Status.Phase", HaveValue(Equal(mapiv1.PhaseRunning)))))
	}
}

var _ = Describe("The control plane's mirrors", func() {
	It("give way to the anchor, though sync is killed at each write, and drains are never off", func(ctx SpecContext) {
		startEarlier(ctx, sandbox.ChosenRelease())
		t := f.New(f.InSandbox(sb))
		masters := startMirroredControlPlane(t)
		replaceControllers()
		expectAlwaysOn := watchDrains(t, masters)

		wire := proxy.New(func(proxy.Request) {})
		DeferCleanup(wire.Close)
		var err error
		sb.Sync.Config, err = wire.Listen("sync", sb.Sync.Config)
		Expect(err).NotTo(HaveOccurred())
		var mu sync.Mutex
		var killedAt []string
		armed := false
		wire.Inject(func(r proxy.Request, forward func() proxy.Reply) proxy.Reply {
			if !r.IsWrite() || !strings.Contains(r.Resource, "machines") {
				return forward()
			}
			mu.Lock()
			defer mu.Unlock()
			if !armed {
				return proxy.Lost // Each life gets one write through.
			}
			reply := forward()
			if reply.Succeeded() {
				armed, killedAt = false, append(killedAt, strings.Join([]string{r.Method, r.Resource, r.Name}, " "))
				sb.Sync.Kill()
			}
			return reply
		})
		Expect(sb.MAPIMachine.Start(ctx)).To(Succeed())
		Eventually(func(g Gomega) {
			mu.Lock()
			defer mu.Unlock()
			if !sb.Sync.Running() {
				armed = true
				g.Expect(sb.Sync.Launch(ctx)).To(Succeed())
			}
			g.Expect(mirrorsAreGone(masters)).To(BeTrue())
			for _, m := range masters {
				g.Expect(f.Condition(m, mapi.SynchronizedCondition)).To(BeEmpty())
			}
		}, 3*time.Minute).Should(Succeed())
		mu.Lock()
		AddReportEntry("sync was killed after each of its writes", len(killedAt))
		Expect(killedAt).To(ContainElements(HavePrefix("POST machines.cluster.x-k8s.io"), "DELETE machines.cluster.x-k8s.io "+masters[2].Name))
		mu.Unlock()
		expectAlwaysOn()
		expectUnharmed(t, masters)
	})

	It("are taken away by today's uninstall, before OpenShift's controllers return", f.Slow, func(ctx SpecContext) {
		if help, _ := exec.CommandContext(ctx, filepath.Join(*earlier, "sync"), "--help").CombinedOutput(); !bytes.Contains(help, []byte("leader-elect-lease-duration")) {
			Skip("that release cannot run with today's manifests")
		}
		sb = f.StartSandbox(ctx, "upgrade", sandbox.Options{Stock: true, Controllers: *earlier})
		oc := f.Shell{Kubeconfig: sb.Kubeconfig}
		install := func() { oc.Handover(0, "install", "--image", "example.com/earlier", "--yes") }
		install()
		oc.Run(0, "delete", "clusterrole,clusterrolebinding", "machine-handover-drain") // As that release left it.
		t := f.New(f.InSandbox(sb))
		masters := startMirroredControlPlane(t)
		expectAlwaysOn := watchDrains(t, masters)

		Expect(oc.Handover(0, "uninstall", "--yes")).To(MatchRegexp(`(?s)done Machine \S+anchor: create.*done \d control-plane mirrors?: delete.*done Deployment \S+: restore`))
		Eventually(mirrorsAreGone).WithArguments(masters).Should(BeTrue())
		expectAlwaysOn()
		expectUnharmed(t, masters)
		Expect(oc.Handover(0, "doctor")).To(MatchRegexp(`ok +drains`))
		install() // To clean up.
	})
})
