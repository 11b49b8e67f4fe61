package membership

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/role"
)

// DefaultRestoreWait is how long a restored set waits for the next of its members.
const DefaultRestoreWait = 2 * time.Minute

// The reasons of the Events about a restore.
const (
	ReasonHeld    = "Held"
	ReasonSurplus = "Surplus"
)

// Applies reports whether a Machine that a set would count must be given a place first.
func Applies(machine, set metav1.Object) bool {
	return metav1.GetControllerOfNoCopy(machine) == nil && (role.Held(machine) || role.Held(set))
}

// Admit shares out the places that are left in a set. counted are its members and the applicants, the best first.
// Nobody gives up a place, so no restore makes a set delete a Machine.
func Admit[M metav1.Object](set metav1.Object, replicas int, counted []M) (admitted, surplus []M) {
	applicants, members := lo.FilterReject(counted, func(machine M, _ int) bool { return Applies(machine, set) })
	room := lo.Clamp(replicas-len(members), 0, len(applicants))
	return applicants[:room], applicants[room:]
}

// Patience returns how much longer to wait for more of a restore, of which those objects have come so far.
func Patience[M metav1.Object](now time.Time, wait time.Duration, first metav1.Object, others ...M) time.Duration {
	arrivals := lo.Map(others, func(obj M, _ int) time.Time { return obj.GetCreationTimestamp().Time })
	return max(0, lo.Latest(append(arrivals, first.GetCreationTimestamp().Time)...).Add(wait).Sub(now))
}

// WhyHeld is what a held set says.
func WhyHeld(replicas int, wait time.Duration) string {
	return fmt.Sprintf("This set has been restored. It neither launches nor deletes until its %d Machines are back, or none has come for %s", replicas, wait)
}

// WhySurplus is what is said of a Machine that Admit had no room for.
func WhySurplus(machine, set string) string {
	return fmt.Sprintf("The Machine %s has been restored, but the set %s has no place for it. It stays outside, and its instance is left alone: delete it if it is not needed", machine, set)
}
