package process

import (
	"cmp"
	"context"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/process/leaseguard"
)

// Half of the default renew deadline, so that one hung request does not cost the leadership.
const leaseRequestTimeout = 5 * time.Second

// identity is the pod's name if there is one. A container that restarts then leads again at once, which is safe
// because the kubelet has seen the old one end.
func identity() string {
	if pod := os.Getenv("POD_NAME"); pod != "" {
		return pod
	}
	host, _ := os.Hostname()
	return cmp.Or(host, "unknown") + "_" + rand.String(8)
}

// leaseClient has no rate limit, so that renewals never queue behind the fleet's requests.
func leaseClient(config *rest.Config) (coordinationclient.LeasesGetter, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, leaseRequestTimeout
	return coordinationclient.NewForConfig(config)
}

func (p Process) leaderLock(leases coordinationclient.LeasesGetter, options Options) resourcelock.Interface {
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: options.MAPINamespace, Name: mapi.Actor(p.Name).ObjectName()},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: options.Identity},
	}
}

func (p Process) stockGuard(leases coordinationclient.LeasesGetter, options Options) *leaseguard.Guard {
	if p.UsesCAPI {
		return leaseguard.NewGuard(leases, stockcontrollers.MigrationLeases(options.CAPINamespace))
	}
	return leaseguard.NewGuard(leases, stockcontrollers.LifecycleLeases(options.MAPINamespace))
}

func (p Process) stockStopped(options Options) Prerequisite {
	return func(ctx context.Context, c client.Client) error {
		return stockcontrollers.Stopped(ctx, c, cmp.Or(options.CAPINamespace, options.MAPINamespace))
	}
}

// whileGuarded calls run, and stops it when the stock Leases are lost.
func whileGuarded(ctx context.Context, guard *leaseguard.Guard, run func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	lost := make(chan error)
	go func() {
		err := guard.Keep(ctx)
		if err != nil {
			ctrl.LoggerFrom(ctx).Info("Stopping, because the stock Leases are lost")
		}
		cancel()
		lost <- err
	}()
	err := run(ctx)
	cancel()
	return cmp.Or(<-lost, err)
}
