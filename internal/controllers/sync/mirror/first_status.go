package mirror

import (
	"time"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// rightOfWay is how long after its creation a mirror's status is left to Cluster API. It is a bound, so that a manager
// that is down does not keep the pair from being Synchronized.
const rightOfWay = 3 * time.Second

// giveWay returns how long to put off a step that would copy status to a new Cluster API mirror, or 0. CAPI and CAPA
// answer a new object at once with their Paused condition, so that write would meet a conflict almost every time.
func giveWay(p *pair.Pair, step plan.Step, now time.Time) time.Duration {
	if step.Name != stepCopyStatus || step.WaitingFor != "" || len(step.Writes) == 0 || writesTo(step, p.MAPI) {
		return 0
	}
	for _, part := range p.Parts(pair.CAPI) {
		// The timestamp is the API server's, whose clock may be ahead of ours.
		if age := now.Sub(part.GetCreationTimestamp().Time); age.Abs() < rightOfWay && !safety.PauseAcknowledged(part) {
			return rightOfWay - age
		}
	}
	return 0
}
