package rollout

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// launchLimit is how long a Machine without an instance or an error is taken to be launching.
const launchLimit = 2 * time.Minute

// Stranded is a Machine that Cluster API has not made a Node of. It cannot be handed over, and no return waits for it.
type Stranded struct {
	Machine string `json:"machine"`
	Why     string `json:"why"`

	hasInstance bool
}

// whyStranded returns "" for a pair that a return is to wait for.
func (t *Task) whyStranded(p *pair.Pair, now time.Time) string {
	if t.To != pair.MAPI || p.Kind != pair.Machine || fleet.InCharge(p) != pair.CAPI || !pair.Present(p.CAPI) || p.NodeName() != "" {
		return ""
	}
	switch failure := fleet.Failure(p); {
	case fleet.InstanceID(p) != "":
		return lo.Ternary(t.force, "it has no Node yet", "")
	case failure != nil:
		return "it never got an instance (" + failure.Error() + ")"
	case t.force || now.Sub(p.CAPI.GetCreationTimestamp().Time) > launchLimit:
		return "it never got an instance"
	}
	return ""
}

// withoutStranded also notes those that it leaves out. The first pair is the group's own.
func (t *Task) withoutStranded(moving []*pair.Pair, now time.Time) []*pair.Pair {
	t.LeftBehind = nil
	return lo.Filter(moving, func(p *pair.Pair, i int) bool {
		why := t.whyStranded(p, now)
		if why != "" && i > 0 {
			t.LeftBehind = append(t.LeftBehind, Stranded{p.Name, why, fleet.InstanceID(p) != ""})
		}
		return why == "" || i == 0
	})
}

func (t *Task) printStranded(out *console.Printer) {
	for _, s := range t.LeftBehind {
		out.Printf("%s: member %s stays under ClusterAPI, since %s.", t.name(), s.Machine, s.Why)
	}
}

func (t *Task) unlaunched() []string {
	return lo.FilterMap(t.LeftBehind, func(s Stranded, _ int) (string, bool) { return s.Machine, !s.hasInstance && t.Outcome != Blocked })
}

// Unlaunched returns the members that never got an instance.
func (r *Rollout) Unlaunched() []string {
	return lo.FlatMap(r.Groups, func(t *Task, _ int) []string { return t.unlaunched() })
}

// DeleteUnlaunched adds their deletion to the plan.
func (r *Rollout) DeleteUnlaunched() {
	for _, t := range r.Groups {
		if t.doomed = t.unlaunched(); len(t.doomed) > 0 {
			t.Outcome = NotStarted
		}
	}
}

// deleteDoomed waits until the set has returned, or Cluster API would make others like them. It cannot wait for a member
// that has no mirror, which holds the set up.
func (t *Task) deleteDoomed(ctx context.Context, f *fleet.Fleet, group *fleet.Group) error {
	for _, member := range group.Members {
		if slices.Contains(t.doomed, member.Name) && slices.Contains(t.unlaunched(), member.Name) && (fleet.InCharge(group.Root) == pair.MAPI || t.force && member.MAPI == nil) {
			err := f.Client.Delete(ctx, pair.Copy(member.CAPI), client.Preconditions{UID: new(member.CAPI.GetUID())})
			if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
				return err
			}
			t.LeftBehind = slices.DeleteFunc(t.LeftBehind, func(s Stranded) bool { return s.Machine == member.Name })
			t.Deleted = lo.Uniq(append(t.Deleted, member.Name))
		}
	}
	return nil
}
