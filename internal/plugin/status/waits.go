package status

import (
	"regexp"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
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

// A wait is stored only as a message, so that is what tells whose turn it is.
var (
	owesAnswer   = regexp.MustCompile(`\b(mapi-machine|sync|migrate|Cluster API|CAPA)(?:'s manager)? (?:has not|has yet|does not answer)`)
	owesPause    = regexp.MustCompile(`the (\w+) mirror of member \S+ does not report Paused`)
	awaitsMirror = regexp.MustCompile(`Waiting for sync|counterpart yet|the mirror of \S+ does not have|has yet to be mirrored`)
)

func atFault(waitingFor string) string {
	if match := owesAnswer.FindStringSubmatch(waitingFor); match != nil {
		return strings.Replace(match[1], "Cluster API", "CAPI", 1)
	} else if match := owesPause.FindStringSubmatch(waitingFor); match != nil {
		return lo.Ternary(pair.Side(match[1]) == pair.MAPI, fleet.MAPIMachine, "CAPI")
	} else if awaitsMirror.MatchString(waitingFor) {
		return fleet.Sync
	}
	return ""
}

// blameNobody is for a cluster under OpenShift's own controllers, where none of ours owes an answer.
func (r *Row) blameNobody() {
	states := []*State{&r.State}
	for i := range r.Members {
		states = append(states, &r.Members[i].State)
	}
	for _, s := range states {
		s.AtFault, s.WaitingFor = "", strings.Replace(s.WaitingFor, fleet.Unanswered, "OpenShift's own controllers have the request", 1)
	}
}
