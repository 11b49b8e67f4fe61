// These tests run the manifests and the takeover on a bare API server, where no controller changes what they set up.
package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	mapiNamespace = sandbox.MAPINamespace
	capiNamespace = sandbox.CAPINamespace
)

var sb *sandbox.Sandbox

func TestDeploy(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "deploy")
}

var _ = BeforeSuite(func(ctx context.Context) {
	log.SetLogger(GinkgoLogr)
	var err error
	sb, err = sandbox.Start(ctx, sandbox.Options{APIServerOnly: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(sb.Stop)
	DeferCleanup(func() { gexec.KillAndWait() })
	Expect(sb.InstallSurroundings(ctx)).To(Succeed())
	Expect(sb.Install(ctx)).To(Succeed())

	GinkgoT().Setenv("KUBECONFIG", sb.Kubeconfig)
	GinkgoT().Setenv("KUBECACHEDIR", GinkgoT().TempDir())
	GinkgoT().Setenv("PATH", filepath.Dir(sb.Tool("oc"))+string(os.PathListSeparator)+os.Getenv("PATH"))
})

func start(program string, args ...string) *gexec.Session {
	GinkgoHelper()
	session, err := gexec.Start(exec.Command(program, args...), nil, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	return session
}

func output(session *gexec.Session) string {
	GinkgoHelper()
	Expect(session.Wait()).To(gexec.Exit(0), "%v", session.Command.Args)
	return string(session.Out.Contents())
}

func oc(args ...string) string {
	GinkgoHelper()
	return output(start("oc", args...))
}

func parse(format string, args ...any) *unstructured.Unstructured {
	GinkgoHelper()
	obj := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal(fmt.Appendf(nil, format, args...), obj)).To(Succeed())
	return obj
}

// create leaves the object in place until the end of the spec.
func create(ctx context.Context, obj *unstructured.Unstructured) *unstructured.Unstructured {
	GinkgoHelper()
	Expect(sb.Client.Create(ctx, obj)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return client.IgnoreNotFound(sb.Client.Delete(ctx, obj)) })
	return obj
}
