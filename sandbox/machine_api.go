package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

// This file runs Machine API's own programs: its webhooks, and its operator.

// machineAPIWebhooks returns the real machineset-controller as a takeover leaves it, serving webhooks and never leading.
func (s *Sandbox) machineAPIWebhooks(ctx context.Context) (*Process, error) {
	mutating, validating := openshift.Webhooks()
	port, certDir, err := s.installWebhooks("machine-api", envtest.WebhookInstallOptions{
		MutatingWebhooks: []*admissionv1.MutatingWebhookConfiguration{mutating}, ValidatingWebhooks: []*admissionv1.ValidatingWebhookConfiguration{validating},
	})
	if err := errors.Join(err, s.create(ctx, &configv1.DNS{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Spec: configv1.DNSSpec{PublicZone: &configv1.DNSZone{ID: "public"}}})); err != nil {
		return nil, err
	}
	config, err := s.superuser("machine-api-webhooks")
	container := corev1.Container{Name: "machineset-controller", Args: []string{
		"--leader-elect=true", "--namespace=" + MAPINamespace, "--feature-gates=MachineAPIMigration=true",
		"--metrics-bind-address=0", "--webhook-port=" + port, "--webhook-cert-dir=" + certDir,
	}}
	s.Webhooks = s.add(&Process{
		Name: "machineset-controller", Path: s.Tool("machineset"), Config: config, Env: []string{lazyGC},
		Args:       stockcontrollers.WithoutRivals([]corev1.Container{container})[0].Args,
		probeFlags: func(address string) []string { return []string{"--health-addr=" + address} },
		readyPath:  "/readyz",
	})
	return s.Webhooks, err
}

const machineAPIOperator = "machine-api-operator"

// installMachineAPIOperator creates what the operator needs, from its own manifests, and returns its Deployment.
func (s *Sandbox) installMachineAPIOperator(ctx context.Context) (*appsv1.Deployment, error) {
	manifest := func(name string) string {
		return s.Tool("machine-api/install/0000_30_machine-api-operator_" + name + ".yaml")
	}
	cluster := metav1.ObjectMeta{Name: "cluster"}
	gates, proxy := &configv1.FeatureGate{ObjectMeta: cluster}, &configv1.Proxy{ObjectMeta: cluster, Spec: configv1.ProxySpec{NoProxy: ".cluster.local"}}
	// It must find each gate that its own version knows.
	featureSet, deployment := &configv1.FeatureGate{}, &appsv1.Deployment{}
	if err := errors.Join(
		readYAML(s.Tool("machine-api-types/payload-manifests/featuregates/featureGate-SelfManagedHA-TechPreviewNoUpgrade.yaml"), featureSet),
		readYAML(manifest("11_deployment"), deployment),
	); err != nil {
		return nil, err
	}
	featureSet.Status.FeatureGates[0].Version = s.Release + ".0"
	return deployment, errors.Join(
		s.create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "openshift-config"}}, gates, proxy),
		s.apply(ctx, "--server-side", "-f", manifest("09_rbac"), "-f", manifest("01_images.configmap"), "-f", manifest("01_trusted-ca-configmap")),
		s.setStatus(ctx, proxy, func() { proxy.Status.NoProxy = proxy.Spec.NoProxy }),
		s.setStatus(ctx, gates, func() { gates.Status = featureSet.Status }),
	)
}

func readYAML(path string, into any) error {
	text, err := os.ReadFile(path)
	return cmp.Or(err, yaml.Unmarshal(text, into))
}

func (r *podRunner) runMachineAPIOperator(ctx context.Context, pod *corev1.Pod) (workload, error) {
	images, imagesFile := &corev1.ConfigMap{}, filepath.Join(r.runDir(), "images.json")
	config, configErr := r.ServiceAccount(ctx, pod.Namespace, pod.Spec.ServiceAccountName)
	port, portErr := FreePort()
	if err := errors.Join(configErr, portErr, r.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: machineAPIOperator + "-images"}, images),
		os.WriteFile(imagesFile, []byte(images.Data["images.json"]), 0o600)); err != nil {
		return workload{}, err
	}
	p := r.add(&Process{
		Name: pod.Name, Path: r.Tool(machineAPIOperator), Config: config, Args: []string{"start", "--images-json=" + imagesFile},
		Env: []string{"RELEASE_VERSION=" + r.Release + ".0", "COMPONENT_NAMESPACE=" + pod.Namespace, "METRICS_PORT=" + port},
	})
	return workload{ready: func(context.Context) bool { return p.Running() }, stop: func(ctx context.Context) {
		_ = p.Stop(ctx)
		// It keeps its Lease, and the next pod would wait for over two minutes.
		_ = r.Client.Delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: machineAPIOperator}})
	}}, p.Launch(ctx)
}
