// Command sync keeps each Machine's and MachineSet's mirror in step with its authority.
package main

import (
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/machine-handover/machine-handover/internal/app"
	"github.com/machine-handover/machine-handover/internal/mirror"
	"github.com/machine-handover/machine-handover/internal/userdata"
	"github.com/machine-handover/machine-handover/internal/wiring"
)

func main() {
	process := wiring.Process("sync", func(mgr ctrl.Manager, shared *wiring.Shared) error {
		return errors.Join(
			mirror.Setup(mgr, shared),
			userdata.Setup(mgr, shared.Options.MAPINamespace, shared.Options.CAPINamespace, shared.Secrets),
		)
	})
	app.Main(wiring.WithSecretsOfBothSides(process))
}
