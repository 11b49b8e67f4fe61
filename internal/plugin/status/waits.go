package status

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// waitingSince returns when the request was made, or when its answer last changed status if that was later.
func waitingSince(p *pair.Pair) metav1.Time {
	since := history.AskerOf(p.MAPI).Asked
	if answer := mapi.CurrentHandover(p.MAPI); answer != nil && since.Before(&answer.LastTransitionTime) {
		return answer.LastTransitionTime
	}
	return since
}

// atFault returns who owes the answer to the request that stands.
func atFault(p *pair.Pair) mapi.Actor {
	switch state := p.State(); {
	case state.Authority == mapi.Migrating && state.Source != "":
		return handover.Awaited(p)
	case mapi.CurrentHandover(p.MAPI) == nil:
		return mapi.Migrate
	}
	return mapi.Awaited(p.MAPI)
}

// excuse moves the blame from a controller of ours that runs to a manager that does not, since no write passes that
// one's webhooks.
func (s *Status) excuse(state *State) {
	runs := slices.ContainsFunc(s.Controllers, func(c fleet.Controller) bool { return c.Name == state.AtFault && c.Running })
	if down, found := lo.Find(s.Managers, func(c fleet.Controller) bool { return !c.Running }); found && runs && state.AtFault != fleet.MAPIMachine {
		state.AtFault = down.Name
	}
}

func (r *Row) states() []*State {
	states := []*State{&r.State}
	for i := range r.Members {
		states = append(states, &r.Members[i].State)
	}
	return states
}

// blameNobody is for a cluster under OpenShift's own controllers, where none of ours owes an answer.
func (r *Row) blameNobody() {
	for _, s := range r.states() {
		s.AtFault, s.WaitingFor = "", strings.Replace(s.WaitingFor, fleet.Unanswered, "OpenShift's own controllers have the request", 1)
	}
}
