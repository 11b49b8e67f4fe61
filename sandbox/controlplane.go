package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const (
	etcdName      = "etcd"
	apiServerName = "kube-apiserver"
	// lazyGC trades memory for CPU in the programs that are not under test.
	lazyGC = "GOGC=300"
	// heapLimit ends that trade where the API server of a large fleet would fill the host.
	heapLimit = "GOMEMLIMIT=9GiB"
)

// Scheme knows every kind in the sandbox.
var Scheme = runtime.NewScheme()

func init() {
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme,
		configv1.Install, mapiv1.Install, clusterv1.AddToScheme, awsv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(Scheme))
}

func (s *Sandbox) startControlPlane(ctx context.Context) error {
	s.progress("Starting etcd and the API server")
	if err := s.configureControlPlane(); err != nil {
		return err
	}
	s.onStop(func() {
		s.killLaunched(apiServerName)
		s.killLaunched(etcdName)
		_ = s.plane.Stop() // It waits for the two, and may object that they are gone.
	})
	var err error
	if s.Config, err = s.plane.Start(); err != nil {
		return err
	}
	_ = s.plane.WebhookInstallOptions.Cleanup() // An unused temporary directory, which kill -9 would leave behind.
	s.Config.WarningHandler = rest.NoWarnings{}
	if err := WriteKubeconfig(s.Kubeconfig, s.Config); err != nil {
		return err
	}
	if err := s.installCRDs(ctx); err != nil {
		return err
	}
	s.Client, err = client.NewWithWatch(s.Config, client.Options{Scheme: Scheme})
	return err
}

func (s *Sandbox) configureControlPlane() error {
	etcdPath, etcdLog, etcdErr := s.forEnvtest(etcdName)
	serverPath, serverLog, serverErr := s.forEnvtest(apiServerName)
	port, portErr := FreePort() // It must still be free after a restart.
	if err := errors.Join(etcdErr, serverErr, portErr); err != nil {
		return err
	}
	server := &envtest.APIServer{Path: serverPath, CertDir: s.runDir(), Out: serverLog, Err: serverLog}
	server.ListenAddr = envtest.ListenAddr{Address: loopback, Port: port}
	flags := server.Configure().
		Set("advertise-address", loopback).
		Set("endpoint-reconciler-type", "none").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Set("feature-gates", "MutatingAdmissionPolicy=true"). // As the feature set TechPreviewNoUpgrade has it.
		Set("runtime-config", "admissionregistration.k8s.io/v1beta1=true").
		Append("disable-admission-plugins", "TaintNodesByCondition") // Nothing here would lift its not-ready taint.
	if s.hasRealNode() {
		server.ListenAddr = envtest.ListenAddr{Address: hostAddress, Port: "443"}
		flags.Set("service-cluster-ip-range", serviceRange).Set("disable-admission-plugins", "TaintNodesByCondition") // Pods need their tokens.
	}
	for name, value := range s.auditFlags() {
		flags.Set(name, value)
	}
	for name, value := range s.options.APIServerFlags {
		flags.Set(name, value)
	}
	s.plane = &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: startTimeout,
		ControlPlane: envtest.ControlPlane{
			APIServer:   server,
			Etcd:        &envtest.Etcd{Path: etcdPath, DataDir: filepath.Join(s.runDir(), "etcd"), Out: etcdLog, Err: etcdLog},
			KubectlPath: s.Tool("oc"),
		},
	}
	return nil
}

func (s *Sandbox) forEnvtest(name string) (launcher string, log *os.File, err error) {
	if log, err = openLog(s.logPath(name)); err != nil {
		return "", nil, err
	}
	s.onStop(func() { _ = log.Close() })
	launcher, err = s.launcher(name, s.Tool(name), lazyGC, heapLimit)
	return launcher, log, err
}

// superuser returns the configuration of a user who may do anything. Admission policies know it by its name.
func (s *Sandbox) superuser(name string) (*rest.Config, error) {
	user, err := s.plane.AddUser(envtest.User{Name: name, Groups: []string{"system:masters"}}, nil)
	if err != nil {
		return nil, err
	}
	return user.Config(), nil
}

// RestartAPIServer kills the API server, and starts it again at the same address with the same data.
func (s *Sandbox) RestartAPIServer() error {
	s.KillAPIServer()
	return s.StartAPIServer()
}

// KillAPIServer returns once the API server is gone.
func (s *Sandbox) KillAPIServer() {
	s.killLaunched(apiServerName)
	_ = s.plane.ControlPlane.APIServer.Stop() // It waits for the process, and may object that it is gone.
}

// StartAPIServer undoes KillAPIServer.
func (s *Sandbox) StartAPIServer() error {
	if err := s.plane.ControlPlane.APIServer.Start(); err != nil {
		return fmt.Errorf("restarting the API server: %w", err)
	}
	return nil
}

// WriteKubeconfig writes a kubeconfig file whose default namespace is Machine API's.
func WriteKubeconfig(path string, config *rest.Config) error {
	return clientcmd.WriteToFile(kubeconfigOf(config), path)
}

func kubeconfigOf(config *rest.Config) clientcmdapi.Config {
	const name = "sandbox"
	return clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: MAPINamespace}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: config.Host, TLSServerName: config.ServerName, CertificateAuthorityData: config.CAData, InsecureSkipTLSVerify: config.Insecure,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken, Impersonate: config.Impersonate.UserName,
			ImpersonateGroups: config.Impersonate.Groups,
		}},
	}
}

// EtcdURL returns where the API server's storage listens.
func (s *Sandbox) EtcdURL() string { return s.plane.ControlPlane.Etcd.URL.String() }
