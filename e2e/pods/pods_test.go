// Package pods runs the image as three pods, under a real scheduler, kubelet and containerd.
package pods

import (
	"context"
	"flag"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

var images = flag.String("images", "", "The directory with the images' archives. make test-pods builds them.")

var sb *sandbox.Sandbox

func TestPods(t *testing.T) {
	if *images == "" {
		t.Skip("run make test-pods")
	}
	f.RunSuite(t, "pods")
}

var _ = f.ShowLogsOnFailure(&sb)

var _ = Describe("The image, as three pods,", Ordered, func() {
	var (
		t         *f.T
		oc        f.Shell
		set       f.Set
		instances []ec2proxy.Instance
	)
	install := func(version string) {
		oc.Handover(0, "install", "--image", "localhost/machine-handover:"+version, "--yes", "--timeout", "3m")
	}
	pods := func() []corev1.Pod {
		var list corev1.PodList
		Expect(sb.Client.List(context.Background(), &list, client.MatchingLabels{"app.kubernetes.io/part-of": "machine-handover"})).To(Succeed())
		return list.Items
	}
	migratePod := func() string {
		return oc.Run(0, "get", "pods", "-l", "app.kubernetes.io/name=machine-handover-migrate", "-o", "jsonpath={.items[*].metadata.name}").Stdout
	}
	expectRunning := func(version string) {
		GinkgoHelper()
		Eventually(pods).Should(And(HaveLen(3), HaveEach(HaveField("Status.ContainerStatuses", ConsistOf(And(
			HaveField("Image", HaveSuffix(version)), HaveField("ContainerID", HavePrefix("containerd://")), HaveField("Ready", true), HaveField("RestartCount", BeZero()),
		))))))
	}
	// holdUp starts a handover that cannot end until release is called, and sees the pod's name on its Lease.
	holdUp := func(to f.Side) (release func()) {
		release = sb.CAPI.Thaw
		if to == f.CAPI {
			release = freezeMAPIMachine()
		} else {
			sb.CAPI.Freeze()
		}
		t.Request(to, set)
		Eventually(func() string { return oc.Run(0, "get", "leases").Stdout }).Should(MatchRegexp(`machineset-%s +%s \(to %s\)`, set.Name, migratePod(), to))
		return release
	}
	BeforeAll(func(ctx SpecContext) {
		archives, err := filepath.Glob(filepath.Join(*images, "*.tar"))
		Expect(err).NotTo(HaveOccurred())
		sb = f.StartSandbox(ctx, "pods", sandbox.Options{Stock: true, Images: archives})
		oc.Kubeconfig = sb.Kubeconfig
		t = f.New(f.InSandbox(sb))
	})

	It("installs, and launches a set", func() {
		install("v1")
		expectRunning("v1")
		oc.Handover(0, "doctor")
		set, _ = t.StartSet(f.MAPI, 2)
		instances = sb.EC2.Instances(t.Name)
	})

	It("hands it over each way, with the pod's name on the Lease", func() {
		for _, to := range []f.Side{f.CAPI, f.MAPI} {
			holdUp(to)()
			oc.Handover(0, "migrate", set.Name, "--to", string(to), "--yes")
			t.AwaitSettled(to, set.Whole()...)
		}
	})

	It("finishes a handover whose pod is deleted halfway", func() {
		t.HandOver(f.CAPI, set.Whole()...)
		release := holdUp(f.MAPI)
		oc.Run(0, "delete", "pod", migratePod())
		release()
		t.AwaitSettled(f.MAPI, set)
	})

	It("is upgraded to a second image, which carries on", func() {
		install("v2")
		expectRunning("v2")
		oc.Handover(0, "migrate", set.Name, "--to", "MachineAPI", "--yes")
		t.AwaitSettled(f.MAPI, set.Whole()...)
	})

	It("uninstalls, and no instance has changed", func(ctx SpecContext) {
		oc.Handover(0, "uninstall", "--yes")
		Expect(pods()).To(BeEmpty())
		Eventually(func() bool { return openshift.Complete(ctx, sb.Client, sb.Release) }).Should(BeTrue())
		Expect(sb.EC2.Instances(t.Name)).To(And(HaveLen(2), Equal(instances)))
		install("v2") // To clean up.
	})
})

// freezeMAPIMachine stops the pod's process, which this suite's own process namespace shows, until thaw is called.
func freezeMAPIMachine() (thaw func()) {
	GinkgoHelper()
	out, err := exec.Command("pgrep", "--exact", "mapi-machine").Output()
	Expect(err).NotTo(HaveOccurred())
	pid, err := strconv.Atoi(strings.TrimSpace(string(out)))
	Expect(err).NotTo(HaveOccurred())
	Expect(syscall.Kill(pid, syscall.SIGSTOP)).To(Succeed())
	return func() { Expect(syscall.Kill(pid, syscall.SIGCONT)).To(Succeed()) }
}
