package migrate

import (
	"flag"
	"strconv"
	"time"

	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// Options are migrate's own flags.
type Options struct {
	LeaseDuration time.Duration
	Deadline      time.Duration
	MaxLeases     int
}

// Bind adds the flags.
func (o *Options) Bind(flags *flag.FlagSet) {
	o.LeaseDuration, o.Deadline, o.MaxLeases = lease.DefaultDuration, 2*time.Minute, 100
	process.Flag(flags, &o.LeaseDuration, "lease-duration", "How long a MachineSet's Lease outlives its last renewal, in whole seconds.",
		time.ParseDuration, time.Second, time.Second, "a positive multiple of 1s, such as 15s")
	process.Flag(flags, &o.Deadline, "handover-deadline", "How long an object may be Migrating before it is rolled back.",
		time.ParseDuration, time.Millisecond, 1, "a positive duration, such as 2m")
	process.Flag(flags, &o.MaxLeases, "max-leases", "How many MachineSets, or Machines without one, may have handovers under way at once.",
		strconv.Atoi, 1, 1, "a whole number, 1 or more")
}
