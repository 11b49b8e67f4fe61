package mirror

import (
	"time"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// These bound the waits for an instance and for Cluster API, so that a Machine which gets neither is still mirrored.
const usualLaunch, usualAnswer = 15 * time.Second, 2 * time.Second

// giveWay returns how long to put off a step that would only have to be made again, or 0.
func giveWay(p *pair.Pair, step plan.Step, now time.Time) time.Duration {
	switch {
	case p.Leader() != pair.MAPI || step.WaitingFor != "" || len(step.Writes) == 0:
	case p.Kind == pair.Machine && step.Writes[0].Verb == plan.Create && pair.ProviderID(p.MAPI) == "":
		// The instance brings its metadata options, and an AWSMachine can take them only by being replaced.
		return mapi.Within(usualLaunch, p.MAPI.GetCreationTimestamp().Time, now)
	case step.Name == stepCopyStatus && writesTo(step, p.MAPI) && safety.PauseAcknowledged(p.MAPI):
		return mapi.AfterCommit(p.MAPI, now)
	case step.Name == stepCopyStatus && writesTo(step, p.CAPI) && !safety.PauseAcknowledged(p.CAPI):
		// Cluster API answers a new mirror at once. Its write would beat ours, at the cost of a conflict and three reads.
		return mapi.Within(usualAnswer, p.CAPI.GetCreationTimestamp().Time, now)
	}
	return 0
}
