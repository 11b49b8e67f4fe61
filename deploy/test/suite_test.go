// These tests run the manifests and the takeover on a bare API server, where no controller changes what they set up.
package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/internal/mapi"
)

const (
	mapiNamespace = mapi.DefaultMAPINamespace
	capiNamespace = mapi.DefaultCAPINamespace
)

var (
	config *rest.Config
	admin  client.Client
)

func TestDeploy(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "deploy")
}

var _ = BeforeSuite(func() {
	log.SetLogger(GinkgoLogr)
	tools, err := filepath.Abs("../../.tools")
	Expect(err).NotTo(HaveOccurred())
	Expect(filepath.Join(tools, "kube-apiserver")).To(BeAnExistingFile(), "run hack/tools.sh first")

	server := &envtest.Environment{
		BinaryAssetsDirectory:    tools,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 2 * time.Minute,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
		CRDDirectoryPaths: []string{
			inModule("github.com/openshift/api", "machine/v1beta1/zz_generated.crd-manifests/*_machines-TechPreview*"),
			inModule("github.com/openshift/api", "machine/v1beta1/zz_generated.crd-manifests/*_machinesets-TechPreview*"),
			inModule("github.com/openshift/api", "config/v1/zz_generated.crd-manifests/*_clusterversions-TechPreview*"),
			inModule("sigs.k8s.io/cluster-api", "config/crd/bases/cluster.x-k8s.io_machines.yaml"),
			inModule("sigs.k8s.io/cluster-api", "config/crd/bases/cluster.x-k8s.io_machinesets.yaml"),
			inModule("sigs.k8s.io/cluster-api-provider-aws/v2", "config/crd/bases/*_awsmachines.yaml"),
			"../../e2e/sandbox/deploy_crds.yaml",
		},
	}
	config, err = server.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Stop)
	DeferCleanup(func() { gexec.KillAndWait() })
	admin, err = client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())

	home := GinkgoT().TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	Expect(os.WriteFile(kubeconfig, server.KubeConfig, 0o600)).To(Succeed())
	GinkgoT().Setenv("KUBECONFIG", kubeconfig)
	GinkgoT().Setenv("KUBECACHEDIR", home)
	GinkgoT().Setenv("PATH", tools+string(os.PathListSeparator)+os.Getenv("PATH"))

	oc("apply", "-f", "testdata/namespaces.yaml")
	install()
})

// install fails on any warning, such as that a pod would break the restricted security level.
func install() {
	GinkgoHelper()
	oc("apply", "--warnings-as-errors", "-k", "..")
}

func inModule(module, pattern string) string {
	GinkgoHelper()
	dir := strings.TrimSpace(output(start("go", "list", "-m", "-f", "{{.Dir}}", module)))
	matches, _ := filepath.Glob(filepath.Join(dir, pattern))
	Expect(matches).To(HaveLen(1), "%s in %s", pattern, module)
	return matches[0]
}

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
	Expect(admin.Create(ctx, obj)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return client.IgnoreNotFound(admin.Delete(ctx, obj)) })
	return obj
}
