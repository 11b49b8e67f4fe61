// Package process is what the three controller processes have in common: flags, logs, the manager and its life.
package process

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/version"
)

// One limit for the whole process, so that a large fleet cannot swamp the API server.
const (
	requestsPerSecond = 300
	requestBurst      = 600
)

// Process describes one controller program.
type Process struct {
	Name string
	// UsesCAPI adds --capi-namespace. Such a process replaces stock's migration controller, any other its lifecycle ones.
	UsesCAPI bool
	// Flags, if set, adds the program's own flags.
	Flags func(*flag.FlagSet)
	// AddToScheme registers the types needed beyond client-go's.
	AddToScheme func(*runtime.Scheme) error
	// Cache sets ByObject in a cache that covers the MAPI namespace and strips managed fields.
	Cache func(Options, *cache.Options)
	// Requires lists what must exist before the controllers start.
	Requires func(Options) []Prerequisite
	// Setup adds the controllers.
	Setup func(context.Context, ctrl.Manager, Options) error
}

// Main runs the process until it is signalled, and exits: 0 after a clean shutdown, 1 on failure, 2 on bad usage.
func Main(p Process) {
	options := Options{Identity: identity()}
	flags := flag.NewFlagSet(p.Name, flag.ExitOnError)
	options.bind(flags, p.UsesCAPI)
	if p.Flags != nil {
		p.Flags(flags)
	}
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	if options.printVersion {
		fmt.Println(p.Name, version.Version)
		return
	}
	if err := options.validate(flags); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.Name, err)
		os.Exit(2)
	}

	log := zap.New(zap.UseFlagOptions(&options.logging)).WithName(p.Name)
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	log.Info("Starting", "version", version.Version, "identity", options.Identity)
	ctx := ctrl.LoggerInto(ctrl.SetupSignalHandler(), log)
	if err := p.run(ctx, options); err != nil && ctx.Err() == nil {
		log.Error(err, "Cannot run")
		os.Exit(1)
	}
}

func (p Process) run(ctx context.Context, options Options) error {
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("no cluster to connect to; give --kubeconfig, set KUBECONFIG or run in a pod: %w", err)
	}
	restConfig.UserAgent = p.Name + "/" + version.Version
	restConfig.Wrap(schemas.Strict)
	// The API server warns of the name of Cluster API's finalizer with each mirror.
	restConfig.WarningHandlerWithContext = ctrllog.NewKubeAPIWarningLogger(ctrllog.KubeAPIWarningLoggerOptions{Deduplicate: true})

	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, p.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	leases, err := leaseClient(restConfig)
	if err != nil {
		return err
	}
	guard := p.stockGuard(leases, options)
	if err := awaitPrerequisites(ctx, restConfig, scheme, append(p.Requires(options), p.stockStopped(options)), guard, options.probeAddress); err != nil {
		return err
	}
	return whileGuarded(ctx, guard, func(ctx context.Context) error {
		mgr, err := p.newManager(restConfig, scheme, p.leaderLock(leases, options), options)
		if err != nil {
			return err
		}
		if err := p.Setup(ctx, mgr, options); err != nil {
			return err
		}
		return mgr.Start(ctx)
	})
}

func (p Process) newManager(restConfig *rest.Config, scheme *runtime.Scheme, lock resourcelock.Interface, options Options) (ctrl.Manager, error) {
	limited := rest.CopyConfig(restConfig)
	limited.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(requestsPerSecond, requestBurst)
	caches := cache.Options{DefaultNamespaces: map[string]cache.Config{options.MAPINamespace: {}}, DefaultTransform: cache.TransformStripManagedFields()}
	p.Cache(options, &caches)
	caches.ByObject[schemas.Metadata()] = cache.ByObject{Transform: schemas.Strip}
	mgr, err := ctrl.NewManager(limited, ctrl.Options{
		Scheme:                              scheme,
		Cache:                               caches,
		Client:                              client.Options{FieldOwner: "machine-handover-" + p.Name},
		Controller:                          config.Controller{MaxConcurrentReconciles: options.Concurrency},
		Metrics:                             metricsOptions(options, restConfig),
		HealthProbeBindAddress:              options.probeAddress,
		PprofBindAddress:                    options.pprofAddress,
		LeaderElection:                      options.leaderElect,
		LeaderElectionID:                    "machine-handover-" + p.Name,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       &options.leaderLease,
		RenewDeadline:                       &options.leaderRenewDeadline,
		RetryPeriod:                         &options.leaderRetryPeriod,
	})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", cachesSynced(mgr.GetCache())))
}
