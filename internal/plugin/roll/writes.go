package roll

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Each write returns once the fleet shows it, or the next step would make it again.

func (j *job) create(ctx context.Context, obj client.Object) error {
	if err := j.fleet.Client.Create(ctx, obj); err != nil {
		return err
	}
	j.awaitFleet(ctx, obj, func(_ client.Object, exists bool) bool { return exists })
	return nil
}

func (j *job) edit(ctx context.Context, before client.Object, change func(metav1.Object)) error {
	after := pair.Copy(before)
	change(after)
	if err := safety.Patch(ctx, j.fleet.Client, before, after); err != nil {
		return err
	}
	j.awaitFleet(ctx, after, func(seen client.Object, exists bool) bool {
		return !exists || seen.GetResourceVersion() != before.GetResourceVersion()
	})
	return nil
}

// discard deletes the object that says it is a surge. If that has become a mirror, sync passes the deletion on.
func (j *job) discard(ctx context.Context, surges ...*pair.Pair) error {
	for _, surge := range surges {
		machine := fleet.Object(surge)
		j.say("deleting %s, which is not to be a member", surge.Name)
		if err := j.fleet.Client.Delete(ctx, machine, client.Preconditions{UID: new(machine.GetUID())}); client.IgnoreNotFound(err) != nil {
			return err
		}
		j.awaitFleet(ctx, machine, func(seen client.Object, exists bool) bool { return !exists || pair.Deleting(seen) })
	}
	return nil
}

// awaitFleet has a limit, since another's deletion can overtake a creation.
func (j *job) awaitFleet(ctx context.Context, written client.Object, shows func(seen client.Object, exists bool) bool) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for seen := pair.Copy(written); ctx.Err() == nil; j.fleet.Await(ctx) {
		if err := j.fleet.Reader().Get(ctx, client.ObjectKeyFromObject(written), seen); shows(seen, err == nil) {
			return
		}
	}
}
