package process

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"time"

	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/tools/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Options are the flags that all controllers have.
type Options struct {
	MAPINamespace string
	// CAPINamespace is empty for a process that does not use Cluster API.
	CAPINamespace string
	// Concurrency is already the default of every controller of the manager.
	Concurrency int
	// Identity is unique among running processes, and names this one in the Leases that it holds.
	Identity string

	leaderElect                                         bool
	leaderLease, leaderRenewDeadline, leaderRetryPeriod time.Duration

	metricsAddress string
	metricsCertDir string
	probeAddress   string
	pprofAddress   string
	printVersion   bool
	logging        zap.Options
}

func (o *Options) bind(flags *flag.FlagSet, usesCAPI bool) {
	config.RegisterFlags(flags)
	flags.StringVar(&o.MAPINamespace, "mapi-namespace", keys.DefaultMAPINamespace, "Namespace of the Machine API objects.")
	if usesCAPI {
		flags.StringVar(&o.CAPINamespace, "capi-namespace", keys.DefaultCAPINamespace, "Namespace of the Cluster API objects.")
	}
	flags.IntVar(&o.Concurrency, "concurrency", 10, "How many objects of a kind are worked on at once.")
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "Act only as the elected leader among this controller's replicas.")
	flags.DurationVar(&o.leaderLease, "leader-elect-lease-duration", 15*time.Second, "How long a standby waits for a leader that has stopped renewing.")
	flags.DurationVar(&o.leaderRenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "How long the leader tries to renew before it exits.")
	flags.DurationVar(&o.leaderRetryPeriod, "leader-elect-retry-period", 2*time.Second, "How often the leader renews, and a standby looks.")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", "0", "Address of the HTTPS metrics endpoint, such as :8443. 0 turns it off.")
	flags.StringVar(&o.metricsCertDir, "metrics-cert-dir", "", "Directory with tls.crt and tls.key for the metrics endpoint. Without it the certificate is self-signed.")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", "0", "Address of /healthz and /readyz, such as :9440. 0 turns them off.")
	flags.StringVar(&o.pprofAddress, "pprof-bind-address", "0", "Address of Go's profiler, such as 127.0.0.1:6060. It asks for no credentials. 0 turns it off.")
	flags.BoolVar(&o.printVersion, "version", false, "Print the version and exit.")
	o.logging.StacktraceLevel = zapcore.DPanicLevel
	o.logging.BindFlags(flags)
}

func (o *Options) validate(flags *flag.FlagSet) error {
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: this program takes flags only, see --help", flags.Arg(0))
	case o.Concurrency < 1:
		return fmt.Errorf("--concurrency is %d: give 1 or more", o.Concurrency)
	case o.leaderRetryPeriod <= 0:
		return fmt.Errorf("--leader-elect-retry-period is %s: give a positive duration", o.leaderRetryPeriod)
	case o.leaderRenewDeadline.Seconds() <= leaderelection.JitterFactor*o.leaderRetryPeriod.Seconds():
		return fmt.Errorf("--leader-elect-renew-deadline is %s: give over %g times --leader-elect-retry-period, which is %s",
			o.leaderRenewDeadline, leaderelection.JitterFactor, o.leaderRetryPeriod)
	case o.leaderLease.Truncate(time.Second) <= o.leaderRenewDeadline: // A Lease stores whole seconds.
		return fmt.Errorf("--leader-elect-lease-duration is %s: give more whole seconds than --leader-elect-renew-deadline, which is %s", o.leaderLease, o.leaderRenewDeadline)
	case o.MAPINamespace == "":
		return errors.New("--mapi-namespace is empty: name the namespace of the Machine API objects")
	case o.CAPINamespace == "" && flags.Lookup("capi-namespace") != nil:
		return errors.New("--capi-namespace is empty: name the namespace of the Cluster API objects")
	case o.MAPINamespace == o.CAPINamespace:
		return errors.New("--mapi-namespace and --capi-namespace are the same: each API needs its own")
	case o.metricsAddress == "":
		return errors.New("--metrics-bind-address is empty: give an address such as :8443, or 0 to turn metrics off")
	case o.metricsCertDir != "":
		// controller-runtime would fall back to a self-signed certificate in silence.
		if _, err := tls.LoadX509KeyPair(filepath.Join(o.metricsCertDir, "tls.crt"), filepath.Join(o.metricsCertDir, "tls.key")); err != nil {
			return fmt.Errorf("--metrics-cert-dir must hold a matching tls.crt and tls.key: %w", err)
		}
	}
	return nil
}

// Flag adds a flag that takes only multiples of a unit from least on, and otherwise says what to give.
func Flag[T ~int | ~int64](flags *flag.FlagSet, target *T, name, usage string, parse func(string) (T, error), least, unit T, give string) {
	flags.Func(name, fmt.Sprintf("%s (default %v)", usage, *target), func(text string) (err error) {
		if *target, err = parse(text); err != nil || *target < least || *target%unit != 0 {
			return errors.New("give " + give)
		}
		return nil
	})
}

// RestoreWaitFlag adds the flag that sync and mapi-machine share.
func RestoreWaitFlag(flags *flag.FlagSet, target *time.Duration) {
	*target = membership.DefaultRestoreWait
	Flag(flags, target, "restore-wait", "How long a restored set waits for the next of its Machines before it launches others.",
		time.ParseDuration, 5*time.Second, 1, "a duration of 5s or more, such as 10m")
}
