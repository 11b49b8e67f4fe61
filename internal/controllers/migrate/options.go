package migrate

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"time"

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
	o.LeaseDuration, o.Deadline, o.MaxLeases = lease.DefaultDuration, 2*time.Minute, 20
	flags.Var(&duration{&o.LeaseDuration, time.Second}, "lease-duration", "How long a MachineSet's Lease outlives its last renewal, in whole seconds.")
	flags.Var(&duration{&o.Deadline, time.Millisecond}, "handover-deadline", "How long an object may be Migrating before it is rolled back.")
	flags.Var((*count)(&o.MaxLeases), "max-leases", "How many MachineSets, or Machines without one, may have handovers under way at once.")
}

// count is a flag that takes a positive number.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (c *count) Set(text string) error {
	parsed, err := strconv.Atoi(text)
	if err != nil || parsed < 1 {
		return errors.New("give a whole number, 1 or more")
	}
	*c = count(parsed)
	return nil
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
