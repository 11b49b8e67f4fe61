package faults

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/format"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var logsName = flag.String("logs", "faults", "Directory under .sandbox/ that takes the logs and the histories of failures.")

// patience is how long a subject may take to settle.
func patience() time.Duration { return f.Patience(90 * time.Second) }

const leaseDuration = 3 * time.Second

var (
	sb       *sandbox.Sandbox
	wire     *proxy.Proxy
	recorder *history.Recorder
	// user is exempt from the admission policies, which would stop many of the edits under test.
	user client.Client

	syncer, migrator, mapiMachine *controller
	controllers                   []*controller
)

func TestFaults(t *testing.T) {
	format.MaxLength = 0
	f.RunSuite(t, "faults")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	wire = proxy.New(recordWrite)
	DeferCleanup(wire.Close)
	sb = f.StartSandbox(ctx, *logsName, sandbox.Options{WithoutControllers: true})

	recording, stop := context.WithCancel(context.Background())
	DeferCleanup(stop)
	var err error
	recorder, err = history.Record(recording, sb.EtcdURL(), sandbox.Scheme)
	Expect(err).NotTo(HaveOccurred())
	user, err = client.New(sandbox.Exempt(sb.Config), client.Options{Scheme: sandbox.Scheme})
	Expect(err).NotTo(HaveOccurred())

	syncer, mapiMachine = behindProxy(sb.Sync), behindProxy(sb.MAPIMachine)
	migrator = behindProxy(sb.Migrate, "--lease-duration="+leaseDuration.String(), "--max-leases=1000") // Each held request ties up a Lease too.
	controllers = []*controller{syncer, migrator, mapiMachine}
	Expect(inParallel(controllers, func(c *controller) error { return c.start(ctx) })).To(Succeed())
})

var _ = AfterEach(func() {
	for _, p := range sb.Processes() {
		Expect(panicIn(p.Log())).To(BeEmpty(), "in %s", p.LogPath())
	}
})

var _ = AfterSuite(func() {
	// The soak restarts the API server, which refuses everyone until it has loaded the roles.
	if sb != nil && *soakDuration == 0 {
		Expect(sb.Forbidden()).To(BeEmpty(), "recovering from a fault needs a permission that deploy/ does not grant")
	}
})

// recordWrite leaves out only the renewals of the Leases that stand for a process.
func recordWrite(r proxy.Request) {
	subject := subjectOf(r)
	if r.IsWrite() && (subject != "" || r.Resource != leases) {
		w := history.Write{Time: time.Now(), Request: fmt.Sprintf("%s: %s %s %s", r.Actor, r.Method, r.Resource, r.Name)}
		recorder.Add(subject, func(h *history.History) { h.Writes = append(h.Writes, w) })
	}
}

const leases = "leases.coordination.k8s.io"

func subjectOf(r proxy.Request) string {
	if r.Name != "" {
		return history.SubjectIn(r.Name)
	}
	return history.SubjectIn(string(r.Body))
}

// report prints a line, and keeps it in a file: go test shows the output of a passing package only with -v.
func report(format string, args ...any) {
	GinkgoHelper()
	file, err := os.OpenFile(filepath.Join(sb.Dir, "summary.txt"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	fmt.Fprintf(file, format+"\n", args...)
	fmt.Printf(format+"\n", args...)
}
