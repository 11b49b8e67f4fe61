package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// startManagers starts what a cluster has besides our controllers.
func (s *Sandbox) startManagers(ctx context.Context) error {
	s.progress("Starting the garbage collector, the kubelets and the managers of Cluster API")
	if err := s.startKubelet(); err != nil {
		return err
	}
	config, err := s.superuser("system:kube-controller-manager")
	if err != nil {
		return err
	}
	processes := []*Process{s.add(&Process{
		Name: "kube-controller-manager", Path: s.Tool("kube-controller-manager"), Config: config, Env: []string{lazyGC},
		Args: []string{
			"--controllers=garbage-collector-controller,disruption-controller,serviceaccount-controller",
			"--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
		},
	})}
	if s.options.WithoutCAPI {
		return startStanding(ctx, processes...)
	}
	// The gates and the two patterns are OpenShift's.
	if s.CAPI, err = s.manager(ctx, "capi", capiModule,
		"--feature-gates=MachinePool=false,MachineSetPreflightChecks=false,MachineTaintPropagation=true",
		"--additional-sync-machine-labels=.*", "--additional-sync-machine-annotations=.*",
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
	); err != nil {
		return err
	}
	if s.CAPA, err = s.manager(ctx, "capa", capaModule, "--feature-gates=EKS=false,MachinePool=false,BootstrapFormatIgnition=true"); err != nil {
		return err
	}
	s.CAPA.Env = append(s.CAPA.Env, "AWS_ACCESS_KEY_ID="+CAPAAccessKey)
	return startStanding(ctx, append(processes, s.CAPI, s.CAPA)...)
}

// manager installs the webhooks of CAPI or CAPA, and returns the process that is to serve them.
func (s *Sandbox) manager(ctx context.Context, name, module string, args ...string) (*Process, error) {
	paths, err := s.find(ctx, moduleFiles{module, "config/webhook/manifests.yaml"})
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	webhooks := envtest.WebhookInstallOptions{Paths: paths, LocalServingHost: loopback}
	if webhooks.LocalServingPort, err = strconv.Atoi(port); err != nil {
		return nil, err
	}
	if err := webhooks.PrepWithoutInstalling(); err != nil {
		return nil, err
	}
	certDir := filepath.Join(s.runDir(), name+"-certs")
	err = os.CopyFS(certDir, os.DirFS(webhooks.LocalServingCertDir))
	_ = webhooks.Cleanup()
	if err != nil {
		return nil, err
	}
	// Both projects use the same names, and count on kustomize to prefix them.
	for _, hook := range webhooks.MutatingWebhooks {
		hook.Name = name + "-" + hook.Name
	}
	for _, hook := range webhooks.ValidatingWebhooks {
		hook.Name = name + "-" + hook.Name
	}
	if err := webhooks.Install(s.Config); err != nil {
		return nil, err
	}
	gate, config, err := s.gated("system:serviceaccount:" + CAPINamespace + ":" + name + "-controller-manager")
	if err != nil {
		return nil, err
	}
	return s.add(&Process{
		Name: name, Path: s.Tool(name + "-manager"), Config: config, gate: gate, Env: []string{lazyGC},
		Args: append(args, "--namespace="+CAPINamespace, "--diagnostics-address=0",
			"--webhook-port="+port, "--webhook-cert-dir="+certDir),
		probeFlags: func(address string) []string { return []string{"--health-addr=" + address} },
		readyPath:  "/readyz",
	}), nil
}
