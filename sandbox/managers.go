package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// The managers' ServiceAccounts.
const capiAccount, capaAccount = "capi-manager", "capa-controller-manager"

// startManagers starts what a cluster has besides our controllers.
func (s *Sandbox) startManagers(ctx context.Context) error {
	s.progress("Starting the garbage collector, the kubelets, Machine API's webhooks and the managers of Cluster API")
	if err := s.startKubelet(); err != nil {
		return err
	}
	config, err := s.superuser("system:kube-controller-manager")
	if err != nil {
		return err
	}
	rootCA := filepath.Join(s.runDir(), "root-ca.crt")
	if err := os.WriteFile(rootCA, s.Config.CAData, 0o600); err != nil {
		return err
	}
	processes := []*Process{s.add(&Process{
		Name: "kube-controller-manager", Path: s.Tool("kube-controller-manager"), Config: config, Env: []string{lazyGC},
		Args: []string{
			"--controllers=garbage-collector-controller,disruption-controller,serviceaccount-controller,deployment-controller,replicaset-controller," +
				"root-ca-certificate-publisher-controller", "--root-ca-file=" + rootCA,
			"--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
		},
	})}
	webhooks, err := s.machineAPIWebhooks(ctx)
	if err != nil {
		return err
	}
	if processes = append(processes, webhooks); s.options.WithoutCAPI {
		return startStanding(ctx, processes...)
	}
	if s.CAPI, err = s.manager("capi", capiAccount); err != nil {
		return err
	}
	if s.CAPA, err = s.manager("capa", capaAccount); err != nil {
		return err
	}
	s.CAPA.Env = append(s.CAPA.Env, "AWS_ACCESS_KEY_ID="+CAPAAccessKey)
	return startStanding(ctx, append(processes, s.CAPI, s.CAPA)...)
}

func (s *Sandbox) manager(name, account string) (*Process, error) {
	gate, config, err := s.gated("system:serviceaccount:" + CAPINamespace + ":" + account)
	if err != nil {
		return nil, err
	}
	p := s.add(&Process{
		Name: name, Config: config, gate: gate, Env: []string{lazyGC},
		probeFlags: func(address string) []string { return []string{"--health-addr=" + address} },
		readyPath:  "/readyz",
	})
	return p, s.configureManager(p)
}

// configureManager gives CAPI or CAPA the release's program and flags, and installs the webhooks that it is to serve.
func (s *Sandbox) configureManager(p *Process) error {
	manifests, err := s.find(p.Name + "/config/webhook/manifests.yaml")
	if err != nil {
		return err
	}
	port, certDir, err := s.installWebhooks(p.Name, envtest.WebhookInstallOptions{Paths: manifests})
	p.Path = s.releaseFile(p.Name + "-manager")
	p.Args = []string{"--namespace=" + CAPINamespace, "--diagnostics-address=0", "--webhook-port=" + port, "--webhook-cert-dir=" + certDir}
	// The gates and the two patterns are OpenShift's.
	if p.Name == "capa" {
		p.Args = append(p.Args, "--feature-gates=EKS=false,MachinePool=false,BootstrapFormatIgnition=true")
		return err
	}
	gates := "--feature-gates=MachinePool=false,MachineSetPreflightChecks=false"
	if s.since("5.0") {
		gates += ",MachineTaintPropagation=true"
	}
	p.Args = append(p.Args, gates, "--additional-sync-machine-labels=.*", "--additional-sync-machine-annotations=.*",
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields")
	return err
}

func (s *Sandbox) installWebhooks(name string, webhooks envtest.WebhookInstallOptions) (port, certDir string, err error) {
	webhooks.LocalServingHost = loopback
	if port, err = FreePort(); err != nil {
		return "", "", err
	}
	if webhooks.LocalServingPort, err = strconv.Atoi(port); err != nil {
		return "", "", err
	}
	if err := webhooks.PrepWithoutInstalling(); err != nil {
		return "", "", err
	}
	certDir = filepath.Join(s.runDir(), name+"-certs-"+port)
	err = os.CopyFS(certDir, os.DirFS(webhooks.LocalServingCertDir))
	_ = webhooks.Cleanup()
	if err != nil {
		return "", "", err
	}
	// CAPI and CAPA use the same names, and count on kustomize to prefix them.
	for _, hook := range webhooks.MutatingWebhooks {
		hook.Name = name + "-" + hook.Name
	}
	for _, hook := range webhooks.ValidatingWebhooks {
		hook.Name = name + "-" + hook.Name
	}
	return port, certDir, webhooks.Install(s.Config)
}
