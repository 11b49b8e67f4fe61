// Package badday shows promise 3 when things are broken: nothing goes to a side that cannot do the job, the way back
// needs no healthy Cluster API, and the plugin names the culprit.
package badday

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env      f.Environment
	sb       *sandbox.Sandbox
	recorder *history.Recorder
	subjects atomic.Int32
	// rescuer has only the Roles in deploy/.
	admin, rescuer f.Shell
)

func TestBadDay(t *testing.T) { f.RunSuite(t, "badday") }

var _ = f.ShareCluster("badday", &env, &sb, func(context.Context) {
	recording, stop := context.WithCancel(context.Background())
	DeferCleanup(stop)
	var err error
	recorder, err = history.Record(recording, sb.EtcdURL(), sandbox.Scheme)
	Expect(err).NotTo(HaveOccurred())

	admin, rescuer = f.Shell{Kubeconfig: sb.Kubeconfig}, f.Shell{Kubeconfig: sb.Kubeconfig, User: "rescuer"}
	admin.Run(0, "apply", "-k", filepath.Join(sb.Root, "deploy", "roles"))
	for _, role := range []string{"reader", "rescuer"} {
		admin.Run(0, "create", "clusterrolebinding", role, "--clusterrole=machine-handover-"+role, "--user="+rescuer.User)
	}
	for namespace, roles := range map[string][]string{sandbox.MAPINamespace: {"reader", "operator"}, sandbox.CAPINamespace: {"reader", "operator", "rescuer"}} {
		for _, role := range roles {
			admin.Run(0, "create", "rolebinding", role, "-n", namespace, "--role=machine-handover-"+role, "--user="+rescuer.User)
		}
	}
})

// watched returns a T all of whose objects are on record, revision by revision. When the spec ends, it checks that
// both APIs were never active on one pair.
func watched() *f.T {
	t := f.New(env)
	t.Name = history.SubjectName(int(subjects.Add(1)))
	DeferCleanup(func(ctx SpecContext) {
		Expect(recorder.CatchUp(ctx)).To(Succeed())
		Expect(recorder.History(t.Name).Changes).NotTo(BeEmpty())
		Expect(recorder.History(t.Name).Check(history.OneSideActs)).To(Succeed())
	})
	return t
}

func process(name string) *sandbox.Process {
	return map[string]*sandbox.Process{"CAPI": sb.CAPI, "CAPA": sb.CAPA, "sync": sb.Sync, "mapi-machine": sb.MAPIMachine}[name]
}

// awaitHealth waits until the managers' pods are known to be ready again.
func awaitHealth() {
	GinkgoHelper()
	Eventually(func() []fleet.Controller {
		report := f.Report[status.Status](admin, "status")
		return append(report.Controllers, report.Managers...)
	}).Should(HaveEach(HaveField("Running", true)))
}
