// Command sync keeps each Machine's and MachineSet's mirror in step with its authority.
package main

import (
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/machine-handover/machine-handover/internal/controllers/sync/mirror"
	"github.com/machine-handover/machine-handover/internal/controllers/sync/userdata"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

func main() {
	program := pairwatch.Process("sync", func(mgr ctrl.Manager, shared *pairwatch.Shared) error {
		return errors.Join(
			mirror.Setup(mgr, shared),
			userdata.Setup(mgr, shared.Options.MAPINamespace, shared.Options.CAPINamespace, shared.Secrets),
		)
	})
	process.Main(pairwatch.WithSecretsOfBothSides(program))
}
