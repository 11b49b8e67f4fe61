package framework

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	"github.com/machine-handover/machine-handover/sandbox"
)

// Wire is a way to the cluster on which a spec sees the plugin's requests.
type Wire struct {
	*proxy.Proxy
	OC Shell

	mu        sync.Mutex
	onRequest func(proxy.Request)
}

// ThroughProxy returns one that lasts until the spec ends.
func ThroughProxy(sb *sandbox.Sandbox) *Wire {
	w, end := newWire(sb, Shell{Quiet: true})
	ginkgo.DeferCleanup(end)
	return w
}

// ThroughProxy returns one for a case that runs side by side.
func (t *T) ThroughProxy(sb *sandbox.Sandbox) *Wire {
	w, end := newWire(sb, Shell{}.Within(t))
	t.stops = append(t.stops, end)
	return w
}

func newWire(sb *sandbox.Sandbox, oc Shell) (w *Wire, end func()) {
	oc.Kubeconfig = filepath.Join(sb.Dir, Name("wire")+".kubeconfig")
	w = &Wire{onRequest: func(proxy.Request) {}, OC: oc}
	w.Proxy = proxy.New(func(r proxy.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.onRequest(r)
	})
	config, err := w.Listen("plugin", sb.Config)
	oc.gomega().Expect(err).NotTo(HaveOccurred())
	oc.gomega().Expect(sandbox.WriteKubeconfig(oc.Kubeconfig, config)).To(Succeed())
	return w, w.Close
}

// KillAfter runs the plugin, and kills it when the server has stored that many of its writes, before it hears so. It
// returns the last of them, or "" if the plugin succeeded with fewer.
func (w *Wire) KillAfter(writes int, args ...string) (last string) {
	ginkgo.GinkgoHelper()
	started := make(chan *gexec.Session, 1)
	defer w.Inject(func(r proxy.Request, forward func() proxy.Reply) proxy.Reply {
		reply := forward()
		w.mu.Lock()
		defer w.mu.Unlock()
		if stores(r) && reply.Succeeded() {
			if writes--; writes == 0 {
				last = strings.Join([]string{r.Method, r.Resource, r.Name}, " ")
				<-(<-started).Kill().Exited
			}
		}
		return reply
	})()
	session, end := w.OC.start(append([]string{"handover"}, args...))
	defer end()
	started <- session
	w.OC.gomega().Eventually(session.Exited).WithTimeout(longestCommand).Should(BeClosed())
	result := Ended(session)
	w.mu.Lock()
	defer w.mu.Unlock()
	if last == "" {
		w.OC.gomega().Expect(result.Code).To(BeZero(), result.Stdout+result.Stderr)
	}
	return last
}

// KillAfterEach runs the plugin again and again, each time for one write, until it has none left to make.
func (w *Wire) KillAfterEach(args ...string) (writes []string) {
	ginkgo.GinkgoHelper()
	for last := w.KillAfter(1, args...); last != ""; last = w.KillAfter(1, args...) {
		writes = append(writes, last)
		w.OC.gomega().Expect(len(writes)).To(BeNumerically("<", 200), "it does not get on: %s", last)
	}
	ginkgo.GinkgoWriter.Println(args[0], "was killed after each of its", len(writes), "writes")
	return writes
}

// RecordWrites returns a function that lists the writes from now on.
func (w *Wire) RecordWrites() (writes func() []string) {
	var seen []string
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onRequest = func(r proxy.Request) {
		if stores(r) {
			seen = append(seen, r.Method+" "+r.Resource)
		}
	}
	return func() []string {
		w.mu.Lock()
		defer w.mu.Unlock()
		return slices.Clone(seen)
	}
}

// stores leaves out the reviews, which only ask.
func stores(r proxy.Request) bool { return r.IsWrite() && !strings.Contains(r.Resource, "reviews") }
