package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

const (
	// ExemptUser is not subject to the admission policies. With oc, pass it as --as, with --as-group=system:masters.
	ExemptUser    = "system:serviceaccount:" + CAPINamespace + ":e2e"
	tokenLifetime = 30 * 24 * time.Hour
)

// Exempt returns an administrator's configuration changed so that it can edit a mirror in spite of the policies.
func Exempt(admin *rest.Config) *rest.Config {
	config := rest.CopyConfig(admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: ExemptUser, Groups: []string{"system:masters"}}
	return config
}

// deploy installs deploy/, and gives each of our controllers what its pod would have. Under APIServerOnly they keep
// the administrator's identity and their default flags.
func (s *Sandbox) deploy(ctx context.Context) error {
	if s.options.APIServerOnly {
		return nil
	}
	if err := errors.Join(s.issueMetricsCertificate(), s.InstallSurroundings(ctx)); err != nil || s.options.Stock {
		return err
	}
	s.progress("Applying deploy/")
	if err := s.installStockPolicies(ctx); err != nil {
		return err
	}
	if err := s.Install(ctx); err != nil {
		return err
	}
	for _, p := range s.Controllers() {
		deployment := &appsv1.Deployment{}
		if err := s.Client.Get(ctx, client.ObjectKey{Namespace: MAPINamespace, Name: "machine-handover-" + p.Name}, deployment); err != nil {
			return err
		}
		if err := s.runAsDeployed(ctx, p, deployment.Spec.Template.Spec); err != nil {
			return fmt.Errorf("deploying %s: %w", p.Name, err)
		}
	}
	return nil
}

// installStockPolicies leaves in force those of the release's admission policies that a takeover does.
func (s *Sandbox) installStockPolicies(ctx context.Context) error {
	if s.options.WithoutCAPI {
		return nil // They come with Cluster API.
	}
	for _, obj := range openshift.RemainingPolicies(s.Release) {
		if err := client.IgnoreAlreadyExists(s.Client.Create(ctx, obj)); err != nil {
			return err
		}
	}
	return nil
}

// InstallSurroundings creates what deploy/ expects to find on OpenShift. Start does, unless APIServerOnly is set.
func (s *Sandbox) InstallSurroundings(ctx context.Context) error {
	standIns := filepath.Join(s.Root, "sandbox", "deploy_openshift.yaml")
	if _, err := envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{Paths: []string{standIns}, MaxTime: startTimeout}); err != nil {
		return err
	}
	return s.apply(ctx, "--server-side", "-f", standIns, "-f", filepath.Join(s.Root, "sandbox", "neighbours.yaml"))
}

// Install runs oc apply -k deploy. It fails on any warning, such as that a pod would break the restricted security level.
func (s *Sandbox) Install(ctx context.Context) error {
	return s.apply(ctx, "--warnings-as-errors", "-k", filepath.Join(s.Root, "deploy"))
}

func (s *Sandbox) apply(ctx context.Context, args ...string) error {
	return command(ctx, s.Tool("oc"), append([]string{"apply", "--kubeconfig", s.Kubeconfig, "--cache-dir", filepath.Join(s.runDir(), "oc")}, args...)...)
}

// runAsDeployed takes the pod's program, arguments and account. Only paths and listening addresses differ.
func (s *Sandbox) runAsDeployed(ctx context.Context, p *Process, pod corev1.PodSpec) (err error) {
	container := pod.Containers[0]
	p.Path, p.Args, p.servesMetrics = s.controllerPath(filepath.Base(container.Command[0])), container.Args, true
	for _, mount := range container.VolumeMounts {
		for i, arg := range p.Args {
			p.Args[i] = strings.ReplaceAll(arg, mount.MountPath, s.volume(mount.Name))
		}
	}
	p.Config, err = s.ServiceAccount(ctx, MAPINamespace, pod.ServiceAccountName)
	return err
}

// ServiceAccount returns a configuration with a token of that account.
func (s *Sandbox) ServiceAccount(ctx context.Context, namespace, name string) (*rest.Config, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	if err := s.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(s.Config)
	config.BearerToken = request.Status.Token
	return config, nil
}

func (s *Sandbox) volume(name string) string { return filepath.Join(s.runDir(), "volumes", name) }

func (s *Sandbox) metricsCertificate() string {
	return filepath.Join(s.volume("metrics-tls"), "tls.crt")
}

// issueMetricsCertificate stands in for OpenShift's service CA.
func (s *Sandbox) issueMetricsCertificate() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return err
	}
	dir := filepath.Dir(s.metricsCertificate())
	return errors.Join(os.MkdirAll(dir, 0o700),
		os.WriteFile(s.metricsCertificate(), certificate, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
}
