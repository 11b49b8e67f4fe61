package status

import (
	"regexp"
	"strings"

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
	awaitsMirror = regexp.MustCompile(`Waiting for sync|counterpart yet|the mirror of \S+ does not have|has yet to be mirrored`)
)

func atFault(waitingFor string) string {
	if match := owesAnswer.FindStringSubmatch(waitingFor); match != nil {
		return strings.Replace(match[1], "Cluster API", "CAPI", 1)
	} else if awaitsMirror.MatchString(waitingFor) {
		return fleet.Sync
	}
	return ""
}
