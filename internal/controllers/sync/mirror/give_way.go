package mirror

import (
	"time"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// giveWay returns how long to put off a copy of status that would meet a conflict almost every time, or 0. CAPI and CAPA
// answer a new mirror at once with their Paused condition, and mapi-machine a handover with its own.
func giveWay(p *pair.Pair, step plan.Step, now time.Time) time.Duration {
	if step.Name != stepCopyStatus || step.WaitingFor != "" || len(step.Writes) == 0 {
		return 0
	}
	if writesTo(step, p.MAPI) {
		if p.Leader() == pair.MAPI && safety.PauseAcknowledged(p.MAPI) {
			return mapi.AfterCommit(p.MAPI, now)
		}
		return 0
	}
	for _, part := range p.Parts(pair.CAPI) {
		if wait := mapi.RightOfWay(part.GetCreationTimestamp().Time, now); wait > 0 && !safety.PauseAcknowledged(part) {
			return wait
		}
	}
	return 0
}
