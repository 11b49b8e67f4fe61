// Package admin follows an admin from the change request to the audit, with the plugin alone and under the Roles in deploy/.
package admin

import (
	"context"
	"encoding/json"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/sandbox"
)

const reader, operator = "auditor", "admin"

var (
	sb       *sandbox.Sandbox
	env      f.Environment
	suiteDir string
	// asReader and asOperator have only those Roles.
	asReader, asOperator f.Shell
)

func TestAdmin(t *testing.T) { f.RunSuite(t, "admin") }

var _ = f.ShareCluster("admin", &env, &sb, func(context.Context) {
	suiteDir = GinkgoT().TempDir()
	oc := f.Shell{Kubeconfig: sb.Kubeconfig, Quiet: true}
	oc.Run(0, "apply", "-k", filepath.Join(sb.Root, "deploy", "roles"))
	oc.Run(0, "create", "clusterrolebinding", "readers", "--clusterrole=machine-handover-reader", "--user="+reader, "--user="+operator)
	for _, namespace := range []string{sandbox.MAPINamespace, sandbox.CAPINamespace} {
		oc.Run(0, "create", "rolebinding", "readers", "-n", namespace, "--role=machine-handover-reader", "--user="+reader, "--user="+operator)
		oc.Run(0, "create", "rolebinding", "operators", "-n", namespace, "--role=machine-handover-operator", "--user="+operator)
	}
	asReader, asOperator = f.Shell{Kubeconfig: sb.Kubeconfig, User: reader, Dir: suiteDir}, f.Shell{Kubeconfig: sb.Kubeconfig, User: operator, Dir: suiteDir}

	f.New(env).StartControlPlane(1)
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
