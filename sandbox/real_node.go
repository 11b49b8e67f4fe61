package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// Under Options.Images our pods run on one real Node, with a real scheduler, kubelet and containerd.

const (
	realNode = controlPlaneNode + "-0"
	// hostAddress is the Service kubernetes, and where pods find EC2. These ranges are reserved for documentation, and
	// exist only in the caller's network namespace.
	hostAddress, serviceRange = "192.0.2.1", "192.0.2.0/24"
)

func (s *Sandbox) hasRealNode() bool { return len(s.options.Images) > 0 }

// claimHostAddress refuses a network namespace in which anything else is connected.
func (s *Sandbox) claimHostAddress(ctx context.Context) error {
	interfaces, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		return cmp.Or(err, errors.New("real pods need a network namespace of their own: run make test-pods"))
	}
	return command(ctx, "ip", "address", "add", hostAddress+"/32", "dev", "lo")
}

func (s *Sandbox) startRealNode(ctx context.Context) error {
	s.progress("Starting containerd, the kubelet and the scheduler")
	containerd, containerdErr := exec.LookPath("containerd")
	plugin, pluginErr := exec.LookPath("host-local")
	config, configErr := s.superuser("system:node:" + realNode)
	if err := errors.Join(containerdErr, pluginErr, configErr); err != nil {
		return err
	}
	dir := filepath.Join(s.runDir(), "node")
	values := strings.NewReplacer("$DIR", dir, "$PLUGINS", filepath.Dir(plugin), "$LOGS", filepath.Join(s.Dir, "pods"), "$EC2", *s.AWS.BaseEndpoint)
	if err := fillIn(filepath.Join(s.Root, "sandbox", "real_node"), dir, values); err != nil {
		return err
	}
	if err := errors.Join(s.supplyPods(ctx, dir), startStanding(ctx, s.add(&Process{Name: "containerd", Path: containerd, Args: []string{"--config=" + dir + "/containerd.toml"}}))); err != nil {
		return err
	}
	for _, archive := range s.options.Images {
		if err := command(ctx, "ctr", "--namespace=k8s.io", "images", "import", "--snapshotter=native", archive); err != nil { // It waits for containerd.
			return err
		}
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: realNode, Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}}}
	node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
	return errors.Join(s.create(ctx, node), startStanding(ctx,
		s.add(&Process{Name: "kubelet", Path: s.Tool("kubelet"), Config: config, Args: []string{
			"--config=" + dir + "/kubelet.yaml", "--hostname-override=" + realNode, "--node-ip=" + hostAddress,
		}}),
		s.add(&Process{Name: "kube-scheduler", Path: s.Tool("kube-scheduler"), Config: s.Config, Args: []string{"--leader-elect=false", "--secure-port=0"}}),
	))
}

// supplyPods creates what OpenShift would for our pods, and points them at the sandbox's EC2.
func (s *Sandbox) supplyPods(ctx context.Context, dir string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(hostAddress, nil, nil)
	return errors.Join(err, s.apply(ctx, "-f", dir+"/pods.yaml"), s.create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: MAPINamespace, Name: "machine-handover-metrics-tls"},
		Data:       map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}))
}

// fillIn copies a directory's files, with the values put in.
func fillIn(from, to string, values *strings.Replacer) error {
	files, err := os.ReadDir(from)
	errs := []error{err, os.MkdirAll(to, 0o700)}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(from, file.Name()))
		errs = append(errs, err, os.WriteFile(filepath.Join(to, file.Name()), []byte(values.Replace(string(text))), 0o600))
	}
	return errors.Join(errs...)
}

func command(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, out)
	}
	return nil
}
