// Command migrate hands Machines and MachineSets from one API to the other when their spec asks for it.
package main

import (
	"github.com/machine-handover/machine-handover/internal/controllers/migrate"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

func main() {
	var options migrate.Options
	program := pairwatch.Process("migrate", options.Setup)
	program.Flags = options.Bind
	process.Main(program)
}
