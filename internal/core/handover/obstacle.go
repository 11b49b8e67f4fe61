package handover

import (
	"fmt"
	"slices"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// Obstacle is why a handover cannot go ahead.
type Obstacle struct {
	// Reason is mapi.ReasonRefused if someone has to change something, and mapi.ReasonWaiting if it should pass.
	Reason  string
	Message string
	// Who is the controller that owes the answer, or that is unfit, if it is one.
	Who mapi.Actor
	// Mirroring is set if all that is missing is routine work on a mirror. A cluster without Cluster API always lacks that.
	Mirroring bool
}

func refused(format string, args ...any) *Obstacle {
	return &Obstacle{Reason: mapi.ReasonRefused, Message: fmt.Sprintf(format, args...)}
}

func waiting(format string, args ...any) *Obstacle {
	return &Obstacle{Reason: mapi.ReasonWaiting, Message: fmt.Sprintf(format, args...)}
}

func mirroring(format string, args ...any) *Obstacle {
	return &Obstacle{Reason: mapi.ReasonWaiting, Message: fmt.Sprintf(format, args...), Who: mapi.Sync, Mirroring: true}
}

// on names who is behind the obstacle.
func (o *Obstacle) on(who mapi.Actor) *Obstacle {
	o.Who = who
	return o
}

// Unfit is the obstacle of a controller that someone has to mend.
func Unfit(who mapi.Actor, format string, args ...any) *Obstacle {
	return refused(format, args...).on(who)
}

// Silent is the obstacle of a controller that has yet to answer.
func Silent(who mapi.Actor, format string, args ...any) *Obstacle {
	return waiting(format, args...).on(who)
}

// severity orders obstacles by how much they ask of the admin.
func (o *Obstacle) severity() int {
	switch {
	case o == nil:
		return 0
	case o.Mirroring:
		return 1
	case o.Reason == mapi.ReasonWaiting:
		return 2
	}
	return 3
}

// worst returns the first of the most severe obstacles, or nil.
func worst(obstacles ...*Obstacle) *Obstacle {
	return slices.MaxFunc(append(obstacles, nil), func(a, b *Obstacle) int { return a.severity() - b.severity() })
}
