package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
)

// ocShell runs the real oc, with the built plugin on its PATH.
type ocShell struct {
	kubeconfig string
	// user, if set, is impersonated by the plugin.
	user  string
	stdin string
}

// ocResult is how a command ended.
type ocResult struct {
	Code           int
	Stdout, Stderr string
}

func (s ocShell) feeding(stdin string) ocShell {
	s.stdin = stdin
	return s
}

func (s ocShell) start(args ...string) *gexec.Session {
	GinkgoHelper()
	root, err := sandbox.Root()
	Expect(err).NotTo(HaveOccurred())
	home := GinkgoT().TempDir()
	for _, name := range []string{"kubectl-handover", "oc_complete-handover"} {
		Expect(os.Symlink(filepath.Join(root, "bin", "kubectl-handover"), filepath.Join(home, name))).To(Succeed())
	}
	GinkgoWriter.Println("$ oc", strings.Join(args, " "))
	if s.user != "" && args[0] == "handover" {
		args = append(args, "--as", s.user)
	}
	cmd := exec.Command(filepath.Join(root, ".tools", "oc"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+s.kubeconfig, "KUBECACHEDIR="+home, "PATH="+home+string(os.PathListSeparator)+os.Getenv("PATH"))
	cmd.Stdin = strings.NewReader(s.stdin)
	session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill() })
	return session
}

func ocEnded(session *gexec.Session) ocResult {
	GinkgoHelper()
	Eventually(session.Exited).WithTimeout(2 * env.Patience()).Should(BeClosed())
	return ocResult{session.ExitCode(), string(session.Out.Contents()), string(session.Err.Contents())}
}

// run runs a command, checks its exit code and returns what it wrote.
func (s ocShell) run(code int, args ...string) ocResult {
	GinkgoHelper()
	result := ocEnded(s.start(args...))
	Expect(result.Code).To(Equal(code), result.Stdout+result.Stderr)
	return result
}

// handover is run for the plugin, and returns its standard output.
func (s ocShell) handover(code int, args ...string) string {
	GinkgoHelper()
	return s.run(code, append([]string{"handover"}, args...)...).Stdout
}

// pluginUser returns a user who has only the rights that docs/plugin.md lists.
func pluginUser(t *framework.T) string {
	both, read := []string{"machines", "machinesets"}, []string{"list", "watch"}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: t.Name}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"config.openshift.io"}, Resources: []string{"infrastructures"}, Verbs: read},
		{APIGroups: []string{"machine.openshift.io"}, Resources: both, Verbs: []string{"get", "list", "watch", "patch"}},
		{APIGroups: []string{"machine.openshift.io"}, Resources: []string{"machinesets"}, Verbs: []string{"delete"}},
		{APIGroups: []string{"cluster.x-k8s.io"}, Resources: append(both, "clusters"), Verbs: read},
		{APIGroups: []string{"infrastructure.cluster.x-k8s.io"}, Resources: []string{"awsclusters", "awsmachines", "awsmachinetemplates"}, Verbs: read},
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: read},
	}}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: t.Name}},
	}
	t.Create(role, binding)
	DeferCleanup(func() {
		t.Delete(binding)
		t.Delete(role)
	})
	return t.Name
}
