// Command sync keeps each Machine's and MachineSet's mirror in step with its authority.
package main

import (
	"github.com/machine-handover/machine-handover/internal/app"
	"github.com/machine-handover/machine-handover/internal/mirror"
	"github.com/machine-handover/machine-handover/internal/wiring"
)

func main() {
	app.Main(wiring.Process("sync", mirror.Setup))
}
