package machineset

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// longestHold bounds what a request can cost when nothing carries it out. For announceGrace it is not even recorded in
// the status, since that write would only race migrate's first.
const longestHold, announceGrace = 30 * time.Second, time.Second

type request struct {
	set  types.UID
	seen time.Time
}

// holdForRequest returns how much longer scaling should wait for a handover. One edit can both request Cluster API and
// change the replicas, and its author means Cluster API to scale.
func (p *pass) holdForRequest() time.Duration {
	if state := mapi.StateOf(p.set); state.Requested == mapi.MachineAPI || state.Authority == mapi.ClusterAPI {
		p.requests.Delete(p.set.Name)
		return 0
	}
	value, _ := p.requests.Load(p.set.Name)
	standing, known := value.(request)
	if !known || standing.set != p.set.UID {
		standing = request{p.set.UID, p.clock.Now()}
		p.requests.Store(p.set.Name, standing)
	}

	if mapi.ConditionIs(p.set, mapi.SynchronizedCondition, corev1.ConditionFalse) {
		return 0
	}
	if answer := mapi.CurrentHandover(p.set); answer != nil && (answer.Reason == mapi.ReasonRefused || answer.Reason == mapi.ReasonRolledBack) {
		return 0
	}
	remaining := longestHold - p.clock.Since(standing.seen)
	p.again.After(remaining)
	return remaining
}
