// Command migrate hands Machines and MachineSets from one API to the other when their spec asks for it.
package main

import (
	"github.com/machine-handover/machine-handover/internal/controllers/migrate"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

func main() {
	var options migrate.Options
	program := pairwatch.Process("migrate", aws.Platform{}, options.Setup)
	program.Flags = options.Bind
	process.Main(program)
}
