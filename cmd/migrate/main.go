// Command migrate hands Machines and MachineSets from one API to the other when their spec asks for it.
package main

import (
	"github.com/machine-handover/machine-handover/internal/app"
	"github.com/machine-handover/machine-handover/internal/migrate"
	"github.com/machine-handover/machine-handover/internal/wiring"
)

func main() {
	var options migrate.Options
	process := wiring.Process("migrate", options.Setup)
	process.Flags = options.Bind
	app.Main(process)
}
