package assess

import (
	"context"
	"fmt"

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
	var controlPlane, capiOnly int
	for _, group := range groups {
		switch implied := len(scope.Names) == 0; {
		case implied && group.Root.IsControlPlane():
			controlPlane++
		case implied && group.Root.MAPI == nil && target == pair.MAPI && !unretire:
			capiOnly++
		default:
			subjects = append(subjects, Subject{Group: group, Target: target, Unretire: unretire})
		}
	}
	notes = ControlPlaneNotes(controlPlane)
	if capiOnly > 0 {
		notes = append(notes, fmt.Sprintf("Left out %s that Machine API does not have. Name one to see how to bring it back.", console.Count(capiOnly, "Cluster API object")))
	}
	return subjects, notes, nil
}

// ControlPlaneNotes says that so many Machines were left out, if any.
func ControlPlaneNotes(count int) []string {
	if count == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Left out %s: the control plane stays under Machine API.", console.Count(count, "control-plane Machine"))}
}
