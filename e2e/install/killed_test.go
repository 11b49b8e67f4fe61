package install

import (
	"path/filepath"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

// wire is a way to the cluster on which a spec sees the plugin's requests.
type wire struct {
	*proxy.Proxy
	oc f.Shell

	mu        sync.Mutex
	onRequest func(proxy.Request)
}

func throughProxy() *wire {
	GinkgoHelper()
	w := &wire{onRequest: func(proxy.Request) {}, oc: f.Shell{Kubeconfig: filepath.Join(GinkgoT().TempDir(), "kubeconfig"), Quiet: true}}
	w.Proxy = proxy.New(func(r proxy.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.onRequest(r)
	})
	DeferCleanup(w.Close)
	config, err := w.Listen("plugin", sb.Config)
	Expect(err).NotTo(HaveOccurred())
	Expect(sandbox.WriteKubeconfig(w.oc.Kubeconfig, config)).To(Succeed())
	return w
}

// killAfter runs the plugin, and kills it when the server has stored that many of its writes, before it hears so. It
// returns the last of them, or "" if the plugin succeeded with fewer.
func (w *wire) killAfter(writes int, args ...string) (last string) {
	GinkgoHelper()
	started := make(chan *gexec.Session, 1)
	defer w.Inject(func(r proxy.Request, forward func() proxy.Reply) proxy.Reply {
		reply := forward()
		w.mu.Lock()
		defer w.mu.Unlock()
		if r.IsWrite() && reply.Succeeded() {
			if writes--; writes == 0 {
				last = strings.Join([]string{r.Method, r.Resource, r.Name}, " ")
				<-(<-started).Kill().Exited
			}
		}
		return reply
	})()
	session := w.oc.Start(append([]string{"handover"}, args...)...)
	started <- session
	result := f.Ended(session)
	w.mu.Lock()
	defer w.mu.Unlock()
	if last == "" {
		Expect(result.Code).To(BeZero(), result.Stdout+result.Stderr)
	}
	return last
}

// killAfterEach runs the plugin again and again, each time for one write, until it has none left to make.
func (w *wire) killAfterEach(args ...string) (writes []string) {
	GinkgoHelper()
	for last := w.killAfter(1, args...); last != ""; last = w.killAfter(1, args...) {
		writes = append(writes, last)
		Expect(len(writes)).To(BeNumerically("<", 200), "it does not get on: %s", last)
	}
	AddReportEntry(args[0]+" was killed after each of its writes", len(writes))
	return writes
}

var _ = Describe("Killed", f.Slow, func() {
	BeforeEach(giveBackAfterwards)
	installArgs := []string{"install", "--image", image, "--yes"}

	It("after each of its writes, install resumes and hands over each way, and so does uninstall give back", func(ctx SpecContext) {
		w := throughProxy()
		Expect(w.killAfterEach(installArgs...)).To(ContainElements(
			"PATCH deployments.apps machine-handover-sync", "PATCH clusterversions.config.openshift.io version",
			"PATCH deployments.apps machine-api-controllers", "PATCH leases.coordination.k8s.io cluster-api-provider-aws-leader"))
		t := f.New(env)
		set, _ := t.StartSet(f.MAPI, 1)
		handOverEachWay(t, set)
		oc.Handover(0, "doctor")

		Expect(w.killAfterEach("uninstall", "--yes")).To(ContainElements(
			"DELETE deployments.apps machine-handover-sync", "PATCH machinesets.cluster.x-k8s.io "+set.Name, "PATCH deployments.apps machine-api-operator"))
		expectGivenBack(ctx)
		install() // To clean up.
	})

	It("after any of its writes to stock's objects, install is seen to be unfinished, and is undone", func(ctx SpecContext) {
		w := throughProxy()
		for writes := 2; ; writes++ { // The first is to our own Deployment.
			Expect(sb.Install(ctx)).To(Succeed())
			last := w.killAfter(writes, "install", "--yes")
			if last == "" || strings.Contains(last, "leases") {
				Expect(writes).To(BeNumerically(">", 6))
				return
			}
			By(last)
			Expect(oc.Handover(1, "doctor")).To(MatchRegexp(`problem +takeover +it is not finished: \d+ of \d+ changes`))
			oc.Handover(0, "uninstall", "--yes")
			Eventually(stockState).Should(BeComparableTo(original))
		}
	})
})
