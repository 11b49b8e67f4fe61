package process

import (
	"context"
	"errors"
	"flag"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/process/leaseguard"
)

func TestFlags(t *testing.T) {
	for complaint, args := range map[string][]string{
		"":                                        {},
		`unexpected argument "false"`:             {"--leader-elect", "false"},
		"--leader-elect-retry-period is 0s":       {"--leader-elect-retry-period=0"},
		"--leader-elect-renew-deadline is 10s":    {"--leader-elect-retry-period=9s"},
		"--leader-elect-lease-duration is 10.5s":  {"--leader-elect-lease-duration=10.5s"},
		"--concurrency is 0":                      {"--concurrency=0"},
		"--mapi-namespace is empty":               {"--mapi-namespace="},
		"--capi-namespace is empty":               {"--capi-namespace="},
		"are the same":                            {"--mapi-namespace=a", "--capi-namespace=a"},
		"--metrics-bind-address is empty":         {"--metrics-bind-address="},
		"--metrics-cert-dir must hold a matching": {"--metrics-cert-dir=" + t.TempDir()},
	} {
		g := NewWithT(t)
		var options Options
		flags := flag.NewFlagSet("test", flag.ContinueOnError)
		options.bind(flags, true)
		g.Expect(flags.Parse(args)).To(Succeed())
		if complaint == "" {
			g.Expect(options.validate(flags)).To(Succeed())
		} else {
			g.Expect(options.validate(flags)).To(MatchError(ContainSubstring(complaint)))
		}
	}
}

func TestOnlyAPodsIdentityOutlastsItsProcess(t *testing.T) {
	g := NewWithT(t)
	t.Setenv("POD_NAME", "")
	g.Expect(identity()).NotTo(Equal(identity()))
	t.Setenv("POD_NAME", "sync-x2k9q")
	g.Expect(identity()).To(Equal("sync-x2k9q"))
}

// oneHolder answers every read with a Lease in the holder's hands.
type oneHolder struct {
	coordinationclient.LeaseInterface
	holder string
}

func (o *oneHolder) Leases(string) coordinationclient.LeaseInterface { return o }

func (o *oneHolder) Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error) {
	return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &o.holder}}, nil
}

func (*oneHolder) Create(_ context.Context, l *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return l, nil
}

func TestTheControllersStopWhenAStockLeaseIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, leases := NewWithT(t), &oneHolder{holder: stockcontrollers.Holder}
		guard := leaseguard.NewGuard(leases, stockcontrollers.MigrationLeases("capi"))
		g.Expect(guard.Acquire(t.Context())).To(Succeed())

		own := errors.New("the manager failed")
		g.Expect(whileGuarded(t.Context(), guard, func(context.Context) error { return own })).To(MatchError(own))

		leases.holder = "stock-pod"
		g.Expect(whileGuarded(t.Context(), guard, func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		})).To(MatchError(ContainSubstring("held by stock-pod")))
	})
}
