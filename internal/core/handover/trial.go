package handover

import (
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// foresee returns the writes that will follow the commit, to be made as dry runs before anything is paused. Those to
// Cluster API also show that its managers answer now, since they serve the webhooks.
func foresee(p *pair.Pair, target pair.Side) ([]plan.Write, error) {
	var trial []plan.Write
	later := *p
	note := func(step plan.Step) {
		for _, w := range step.Writes {
			// A source that does not answer is no reason not to begin: it has until the deadline.
			w.Foresees, w.MayGoUnanswered = step.Name, step.Side != target
			trial = append(trial, w)
			later.Replace(w.Before, w.After)
		}
	}
	for range p.Parts(mapi.Other(target)) {
		seal, err := plan.Seal(&later, mapi.Other(target), true)
		if err != nil {
			return nil, err
		}
		note(seal)
	}
	for range p.Parts(target) {
		note(plan.Activate(&later, target))
	}
	if p.Kind == pair.MachineSet && target == pair.CAPI {
		trial = append(trial, plan.Write{Verb: plan.Knock, After: p.Infra}) // No step writes to the template.
	}
	return trial, nil
}
