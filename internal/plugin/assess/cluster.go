package assess

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Select returns the subjects in scope. Unless they were asked for by name it leaves out those that can never move,
// which every cluster has, and says so in the notes.
func Select(ctx context.Context, f *fleet.Fleet, scope fleet.Scope, target pair.Side, unretire bool) (subjects []Subject, notes []string, err error) {
	groups, err := f.Select(ctx, scope)
	if err != nil {
		return nil, nil, err
	}
	var unfit *handover.Obstacle
	if target == pair.CAPI {
		if unfit, err = Unfit(ctx, f); err != nil {
			return nil, nil, err
		}
	}
	var controlPlane, capiOnly int
	for _, group := range groups {
		switch implied := len(scope.Names) == 0; {
		case implied && group.Root.IsControlPlane():
			controlPlane++
		case implied && group.Root.MAPI == nil && target == pair.MAPI && !unretire:
			capiOnly++
		default:
			if err := f.ReadNodes(ctx, group); err != nil {
				return nil, nil, err
			}
			subjects = append(subjects, Subject{Group: group, Target: target, Unretire: unretire, Unfit: unfit})
		}
	}
	notes = ControlPlaneNotes(controlPlane)
	if target == pair.CAPI {
		for _, name := range f.NeverMirrored(ctx, groups) {
			notes = append(notes, "Note that "+fleet.NoMirrorAdvice(name)+".")
		}
	}
	if capiOnly > 0 {
		notes = append(notes, fmt.Sprintf("Left out %s that Machine API does not have. Name one to see how to bring it back.", console.Count(capiOnly, "Cluster API object")))
	}
	return subjects, notes, nil
}

// Unfit returns what migrate would hold against Cluster API as a target, or nil.
func Unfit(ctx context.Context, f *fleet.Fleet) (*handover.Obstacle, error) {
	if unfit, err := f.Examine(ctx); unfit != nil || err != nil || !f.Facts.Anchored {
		return unfit, err
	}
	ours, _ := f.Controllers(ctx) // The verbs warn if they cannot tell.
	managers, err := f.Managers(ctx)
	if down, found := lo.Find(append(managers, ours...), func(c fleet.Controller) bool { return !c.Running }); found {
		return handover.Silent(mapi.Actor(down.Name), "%s", down.Problem), err
	}
	return nil, err
}

// ControlPlaneNotes says that so many Machines were left out, if any.
func ControlPlaneNotes(count int) []string {
	if count == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Left out %s: the control plane stays under Machine API.", console.Count(count, "control-plane Machine"))}
}
