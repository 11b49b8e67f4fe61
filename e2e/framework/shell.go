package framework

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/machine-handover/machine-handover/sandbox"
)

// longestCommand is ample for the sandbox, and for any command that does not wait for instances.
const longestCommand = 3 * time.Minute

// Shell runs the real oc, with the built plugin on its PATH.
type Shell struct {
	Kubeconfig string
	// User, if set, is impersonated by the plugin.
	User string
	// Dir, if set, is where commands run.
	Dir string
	// Quiet keeps the output out of the spec's log.
	Quiet bool
	stdin string
	// t takes the failures of a case that runs side by side.
	t *T
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Feeding returns a Shell whose commands read that text.
func (s Shell) Feeding(stdin string) Shell {
	s.stdin = stdin
	return s
}

// Within returns a Shell for one of Cases, which must not fail the spec that happens to be running. It cannot Start.
func (s Shell) Within(t *T) Shell {
	s.t, s.Quiet = t, true
	return s
}

func (s Shell) gomega() Gomega {
	if s.t == nil {
		return Default
	}
	return s.t
}

// Start does not wait for the command. It is killed when the spec ends.
func (s Shell) Start(args ...string) *gexec.Session {
	ginkgo.GinkgoHelper()
	session, end := s.start(args)
	ginkgo.DeferCleanup(end)
	return session
}

func (s Shell) start(args []string) (session *gexec.Session, end func()) {
	ginkgo.GinkgoHelper()
	root, err := sandbox.Root()
	Expect(err).NotTo(HaveOccurred())
	home, err := os.MkdirTemp("", "oc-")
	Expect(err).NotTo(HaveOccurred())
	for _, name := range []string{"kubectl-handover", "oc_complete-handover"} {
		Expect(os.Symlink(filepath.Join(root, "bin", "kubectl-handover"), filepath.Join(home, name))).To(Succeed())
	}
	ginkgo.GinkgoWriter.Println("$ oc", strings.Join(args, " "))
	if s.User != "" && args[0] == "handover" {
		args = append(args, "--as", s.User)
	}
	cmd := exec.Command(filepath.Join(root, ".tools", "oc"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+home, "PATH="+home+string(os.PathListSeparator)+os.Getenv("PATH"))
	cmd.Dir, cmd.Stdin = s.Dir, strings.NewReader(s.stdin)
	log := io.Writer(ginkgo.GinkgoWriter)
	if s.Quiet {
		log = io.Discard
	}
	session, err = gexec.Start(cmd, log, log)
	Expect(err).NotTo(HaveOccurred())
	return session, func() {
		session.Kill()
		_ = os.RemoveAll(home)
	}
}

// Report runs a verb of the plugin with -o json, whatever its exit code.
func Report[R any](s Shell, args ...string) (report R) {
	ginkgo.GinkgoHelper()
	s.Quiet = true
	result := s.Try(slices.Concat([]string{"handover"}, args, []string{"-o", "json"})...)
	s.gomega().Expect(json.Unmarshal([]byte(result.Stdout), &report)).To(Succeed(), result.Stderr)
	return report
}

// Ended waits for a command.
func Ended(session *gexec.Session) Result {
	ginkgo.GinkgoHelper()
	Eventually(session.Exited).WithTimeout(longestCommand).Should(BeClosed())
	return Result{session.ExitCode(), string(session.Out.Contents()), string(session.Err.Contents())}
}

// Run runs a command, checks its exit code and returns what it wrote. Unlike Start, it may be called in a clean-up.
func (s Shell) Run(code int, args ...string) Result {
	ginkgo.GinkgoHelper()
	result := s.Try(args...)
	s.gomega().Expect(result.Code).To(Equal(code), "%s", result.Stdout+result.Stderr)
	return result
}

// Try is Run for any exit code.
func (s Shell) Try(args ...string) Result {
	ginkgo.GinkgoHelper()
	session, end := s.start(args)
	defer end()
	s.gomega().Eventually(session.Exited).WithTimeout(longestCommand).Should(BeClosed())
	return Ended(session)
}

// Handover is Run for the plugin, and returns its standard output.
func (s Shell) Handover(code int, args ...string) string {
	ginkgo.GinkgoHelper()
	return s.Run(code, append([]string{"handover"}, args...)...).Stdout
}
