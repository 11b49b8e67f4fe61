// Command sync keeps each Machine's and MachineSet's mirror in step with its authority.
package main

import (
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/machine-handover/machine-handover/internal/controllers/sync/anchoring"
	"github.com/machine-handover/machine-handover/internal/controllers/sync/clustertags"
	"github.com/machine-handover/machine-handover/internal/controllers/sync/mirror"
	"github.com/machine-handover/machine-handover/internal/controllers/sync/rehearsals"
	"github.com/machine-handover/machine-handover/internal/controllers/sync/userdata"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
)

func main() {
	var options mirror.Options
	program := pairwatch.Process("sync", aws.Platform{}, func(mgr ctrl.Manager, watches *pairwatch.Watches) error {
		return errors.Join(
			options.Setup(mgr, watches),
			anchoring.Setup(mgr, watches.Driver.Cluster),
			rehearsals.Setup(mgr),
			clustertags.Setup(mgr, aws.Platform{}, watches.Options.CAPINamespace),
			userdata.Setup(mgr, watches.Options.MAPINamespace, watches.Options.CAPINamespace, watches.Secrets),
		)
	})
	program.Flags = options.BindFlags
	process.Main(program)
}
