package migrate

import (
	"flag"
	"fmt"
	"time"

	"github.com/machine-handover/machine-handover/pkg/lease"
)

// Options are migrate's own flags.
type Options struct {
	LeaseDuration time.Duration
	Deadline      time.Duration
}

// Bind adds the flags.
func (o *Options) Bind(flags *flag.FlagSet) {
	o.LeaseDuration, o.Deadline = lease.DefaultDuration, 2*time.Minute
	flags.Var(&duration{&o.LeaseDuration, time.Second}, "lease-duration", "How long a MachineSet's Lease outlives its last renewal, in whole seconds.")
	flags.Var(&duration{&o.Deadline, time.Millisecond}, "handover-deadline", "How long an object may be Migrating before it is rolled back.")
}

// duration is a flag that takes a positive multiple of its unit.
type duration struct {
	value *time.Duration
	unit  time.Duration
}

func (d *duration) String() string {
	if d.value == nil {
		return ""
	}
	return d.value.String()
}

func (d *duration) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 || parsed%d.unit != 0 {
		return fmt.Errorf("give a positive multiple of %s, such as %s", d.unit, d)
	}
	*d.value = parsed
	return nil
}
