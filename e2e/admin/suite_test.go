// Package admin follows an admin from the change request to the audit, with the plugin alone and under the Roles in deploy/.
package admin

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
)

const reader, operator = "auditor", "admin"

var (
	sb       *sandbox.Sandbox
	env      f.Environment
	suiteDir string
	// asReader and asOperator have only those Roles.
	asReader, asOperator f.Shell
)

func TestAdmin(t *testing.T) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	RegisterFailHandler(Fail)
	RunSpecs(t, "admin")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	root, err := sandbox.Root()
	Expect(err).NotTo(HaveOccurred())
	sb, err = sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(root, ".sandbox", "admin")})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(sb.Stop)
	DeferCleanup(func() { Expect(sb.Forbidden()).To(BeEmpty()) })
	env, suiteDir = f.InSandbox(sb), GinkgoT().TempDir()
	SetDefaultEventuallyTimeout(env.Patience())

	oc := f.Shell{Kubeconfig: sb.Kubeconfig, Quiet: true}
	oc.Run(0, "apply", "-k", filepath.Join(root, "deploy", "roles"))
	oc.Run(0, "create", "clusterrolebinding", "readers", "--clusterrole=machine-handover-reader", "--user="+reader, "--user="+operator)
	for _, namespace := range []string{sandbox.MAPINamespace, sandbox.CAPINamespace} {
		oc.Run(0, "create", "rolebinding", "readers", "-n", namespace, "--role=machine-handover-reader", "--user="+reader, "--user="+operator)
		oc.Run(0, "create", "rolebinding", "operators", "-n", namespace, "--role=machine-handover-operator", "--user="+operator)
	}
	asReader, asOperator = f.Shell{Kubeconfig: sb.Kubeconfig, User: reader, Dir: suiteDir}, f.Shell{Kubeconfig: sb.Kubeconfig, User: operator, Dir: suiteDir}

	// Cluster API deletes no Node unless it knows a control-plane Machine.
	t := f.New(env)
	t.Name = "master-0"
	master := t.Worker("", f.MAPI)
	master.Labels[sandbox.RoleLabel] = "master"
	t.Create(master)
	t.Until(func(g Gomega) { f.Running(g, t.Machine(master.Name)) })
})

var _ = AfterEach(OncePerOrdered, func(ctx SpecContext) { Expect(sb.Restore(ctx)).To(Succeed()) })

var _ = JustAfterEach(func() {
	if CurrentSpecReport().Failed() {
		GinkgoWriter.Print(sb.LogTails(8, f.Mentioned()...))
	}
})

// report runs a verb with -o json.
func report[R any](oc f.Shell, code int, args ...string) (r R) {
	GinkgoHelper()
	oc.Quiet = true
	Expect(json.Unmarshal([]byte(oc.Handover(code, append(args, "-o", "json")...)), &r)).To(Succeed())
	return r
}

func historyOf(names ...string) []history.Entry {
	GinkgoHelper()
	return report[status.History](asReader, 0, append([]string{"history"}, names...)...).Results
}
