package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const parentDirVariable = "SANDBOX_TEST_DIR"

// The test runs itself again as the parent that it kills.
func TestNothingOutlivesAKilledParent(t *testing.T) {
	if dir := os.Getenv(parentDirVariable); dir != "" {
		beParent(t, dir)
		return
	}
	g, dir := NewWithT(t), t.TempDir()
	parent := exec.Command(os.Args[0], "-test.run", t.Name())
	parent.Env = append(os.Environ(), parentDirVariable+"="+dir)
	_, err := parent.StdinPipe()
	g.Expect(err).NotTo(HaveOccurred())
	output, err := parent.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(parent.Start()).To(Succeed())
	t.Cleanup(func() { _ = parent.Process.Kill(); _ = parent.Wait() })
	reader := bufio.NewReader(output)
	if line, _ := reader.ReadString('\n'); line != "up\n" {
		rest, _ := io.ReadAll(reader)
		t.Fatalf("the parent said: %s%s", line, rest)
	}

	_, err = Start(t.Context(), Options{Dir: dir})
	g.Expect(err).To(MatchError(ContainSubstring("another sandbox is running")))
	var children []int
	for _, name := range []string{etcdName, apiServerName, "frozen"} {
		g.Eventually(func() error {
			content, _ := os.ReadFile(filepath.Join(dir, "run", name+".pid"))
			pid, err := strconv.Atoi(strings.TrimSpace(string(content)))
			if err == nil {
				children = append(children, pid)
			}
			return err
		}, time.Minute).Should(Succeed())
	}
	for _, pid := range children {
		g.Expect(syscall.Kill(pid, 0)).To(Succeed())
	}
	g.Expect(parent.Process.Kill()).To(Succeed())
	for _, pid := range children {
		g.Eventually(func() string {
			state, _ := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
			return strings.TrimSpace(string(state))
		}, time.Minute, pollInterval).Should(BeElementOf("", "Z")) // Not every init process buries orphans.
	}
	g.Eventually(func() string { return filepath.Join(dir, "run") }, time.Minute).ShouldNot(BeADirectory())
}

// beParent runs a sandbox with a restarted API server and a frozen process, until it is killed.
func beParent(t *testing.T, dir string) {
	g := NewWithT(t)
	s, err := Start(t.Context(), Options{Dir: dir, APIServerOnly: true, WithoutCAPI: true})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(s.RestartAPIServer()).To(Succeed())
	g.Eventually(func() error {
		return s.Client.Get(t.Context(), client.ObjectKey{Name: MAPINamespace}, &corev1.Namespace{})
	}, time.Minute).Should(Succeed())
	frozen := s.add(&Process{Name: "frozen", Path: "/bin/sleep", Args: []string{"600"}})
	g.Expect(frozen.Start(t.Context())).To(Succeed())
	g.Eventually(func() ([]byte, error) { return os.ReadFile(s.pidFile(frozen.Name)) }, time.Minute).ShouldNot(BeEmpty())
	frozen.Freeze()
	fmt.Println("up")
	_, _ = io.ReadAll(os.Stdin)
}

func TestADirectoryWithOtherFilesIsLeftAlone(t *testing.T) {
	g, precious := NewWithT(t), filepath.Join(t.TempDir(), "precious")
	g.Expect(os.WriteFile(precious, nil, 0o600)).To(Succeed())
	_, err := Start(t.Context(), Options{Dir: filepath.Dir(precious)})
	g.Expect(err).To(MatchError(ContainSubstring("name an empty directory")))
	g.Expect(precious).To(BeAnExistingFile())
}
