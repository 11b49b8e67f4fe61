// Package sandbox runs a stand-in for an OpenShift cluster on AWS as local processes: etcd, the API server, the
// garbage collector, the real CAPI and CAPA managers, moto as EC2, and our three controllers.
//
// It needs hack/tools.sh to have filled .tools/, and make build to have filled bin/.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

// Options say what to leave out or change. The zero value gives the whole sandbox.
type Options struct {
	// Dir takes logs and kubeconfigs, and is emptied first. The default is a temporary directory that Stop removes.
	Dir string
	// Progress, if set, is told what is starting.
	Progress io.Writer

	// Release is the OpenShift release to stand in for. The default is ChosenRelease.
	Release string

	// Stock runs stand-ins for OpenShift's Deployments, operators and admission policies, and does not apply deploy/. Our
	// controllers then run only as the pods of their Deployments.
	Stock bool
	// Images, with Stock, are archives to load into a real container runtime, which then runs our pods. That takes root,
	// and the namespaces that hack/test-pods.sh makes.
	Images []string
	// APIServerOnly starts etcd and the API server, with the CRDs and the cluster's objects, and no other process.
	APIServerOnly bool
	// WithoutCAPI leaves out the CRDs, objects and managers of Cluster API, and does not start sync and migrate.
	WithoutCAPI bool
	// WithoutFeatureGate installs Machine API's default CRDs, which lack authoritativeAPI, and starts none of our controllers.
	WithoutFeatureGate bool
	// WithoutControllers leaves our controllers for the caller to start.
	WithoutControllers bool

	// Controllers, if set, is a directory with other builds of our controllers than those in bin/.
	Controllers string
	// APIServerFlags are added to the API server's, by name without dashes.
	APIServerFlags map[string]string
	// Prepare, if set, may change each of our controllers before its first start: its Args, say, or its Config, to put
	// a proxy between it and the API server.
	Prepare func(*Sandbox, *Process) error
}

// Sandbox is a running cluster. What Options left out is nil.
type Sandbox struct {
	// Root is the repository's, and Dir has the logs.
	Root, Dir string
	// Release is the one that it stands in for at the moment.
	Release string

	// Config, Client and the file Kubeconfig are an administrator's. The client reads live.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string

	// Sync, Migrate and MAPIMachine are set even when they have not been started.
	Sync, Migrate, MAPIMachine *Process
	CAPI, CAPA                 *Process
	// Webhooks serves those of Machine API.
	Webhooks *Process

	EC2 *ec2proxy.Proxy
	// AWS configures SDK clients that reach moto through the proxy, and Account says what they will find there.
	AWS     aws.Config
	Account Account
	Kubelet *Kubelet

	options  Options
	motoURL  string
	plane    *envtest.Environment
	stock    *openshift.Stock
	stopPods func()

	mu        sync.Mutex
	processes []*Process
	cleanups  []func()
}

// Start returns once the sandbox is ready. The context bounds only the start. If this process dies without calling
// Stop, the sandbox's processes still end.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	s := &Sandbox{options: options}
	if err := s.start(ctx); err != nil {
		logs := s.LogTails(10)
		s.Stop()
		return nil, fmt.Errorf("starting the sandbox: %w\n%s", err, logs)
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) error {
	if err := s.prepareDirs(); err != nil {
		return err
	}
	if err := s.startReaper(); err != nil {
		return err
	}
	if s.hasRealNode() {
		if err := s.claimHostAddress(ctx); err != nil {
			return err
		}
	}
	s.Kubeconfig = filepath.Join(s.Dir, "kubeconfig")
	base, baseCtx := errgroup.WithContext(ctx)
	base.Go(func() error { return s.startControlPlane(baseCtx) })
	if !s.options.APIServerOnly {
		base.Go(func() error { return s.startAWS(baseCtx) })
	}
	if err := base.Wait(); err != nil {
		return err
	}
	if err := s.seedCluster(ctx); err != nil {
		return err
	}
	if !s.options.APIServerOnly {
		if err := s.startManagers(ctx); err != nil {
			return err
		}
	}
	if !s.options.WithoutCAPI && s.Release != TooOld {
		if err := s.seedCAPICluster(ctx); err != nil {
			return err
		}
	}
	if err := s.startControllers(ctx); err != nil || s.options.APIServerOnly {
		return err
	}
	return s.startPods(ctx)
}

// Stop ends every process. Repeating it does nothing.
func (s *Sandbox) Stop() {
	if s.stopPods != nil {
		s.stopPods() // Or it might launch another.
	}
	for _, p := range slices.Backward(s.Processes()) {
		p.life.Lock()
		p.outage = ""
		p.Kill()
		p.life.Unlock()
	}
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

// Restore undoes what a test did to processes, EC2 and the kubelets: no faults, no replicas, and whatever Start started
// runs, with its usual flags.
func (s *Sandbox) Restore(ctx context.Context) error {
	if s.EC2 != nil {
		s.EC2.ClearFaults()
		s.Kubelet.releaseAll()
	}
	var group errgroup.Group
	for _, p := range s.Processes() {
		group.Go(func() error { return p.restore(ctx) })
	}
	return group.Wait()
}

// Tool returns the path of a program that hack/tools.sh provides, such as oc.
func (s *Sandbox) Tool(name string) string { return filepath.Join(s.Root, ".tools", name) }

// Binary returns the path of a program that make build provides.
func (s *Sandbox) Binary(name string) string { return filepath.Join(s.Root, "bin", name) }

func (s *Sandbox) prepareDirs() (err error) {
	if s.Root, err = Root(); err != nil {
		return err
	}
	if err := s.choose(cmp.Or(s.options.Release, ChosenRelease())); err != nil {
		return err
	}
	if s.options.Dir == "" {
		if s.Dir, err = os.MkdirTemp("", "machine-handover-"); err != nil {
			return err
		}
		s.onStop(func() { _ = os.RemoveAll(s.Dir) })
	} else if err := s.claimDir(); err != nil {
		return err
	}
	return os.MkdirAll(s.runDir(), 0o700)
}

// Root returns the directory that holds go.mod, at or above the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod at or above the working directory: run this inside the repository")
}

// runDir holds what is worthless once the sandbox has stopped: process ids, certificates and etcd's data.
func (s *Sandbox) runDir() string { return filepath.Join(s.Dir, "run") }

func (s *Sandbox) onStop(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

func (s *Sandbox) progress(what string) {
	if s.options.Progress != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		fmt.Fprintln(s.options.Progress, what)
	}
}
