package mapi

import (
	"context"
	"fmt"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/release"
)

// PatchStatus stores how after's status differs from before's, provided that the object is unchanged since before was
// read, and leaves the server's reply in after. It sends nothing if the two are equal. It serves any kind.
//
// A patch, unlike an update, leaves a stored synchronizedGeneration of 0 in place. The CRD rejects a write without it.
func PatchStatus(ctx context.Context, c client.StatusClient, limits release.Limits, before, after client.Object) error {
	fitStatus(after, limits)
	if EqualStatus(before, after) {
		return nil
	}
	return c.Status().Patch(ctx, after, Conditional(before))
}

// fitStatus takes out of a Machine API status the fields that the cluster lacks.
func fitStatus(obj client.Object, limits release.Limits) {
	switch o := obj.(type) {
	case *mapiv1.Machine:
		fitSource(o, limits)
	case *mapiv1.MachineSet:
		fitSource(o, limits)
		if limits.Lacks(release.SelectorStatus) {
			o.Status.LabelSelector = ""
		}
	}
}

func fitSource(obj client.Object, limits release.Limits) {
	if !limits.Lacks(release.SynchronizedAPI) {
		return
	}
	if state := StateOf(obj); state.Authority == Migrating && state.Source != "" {
		SetCondition(obj, mapiv1.Condition{
			Type: SourceCondition, Status: corev1.ConditionTrue, Reason: string(state.Source),
			Message: fmt.Sprintf("Authority is moving from %s", state.Source),
		})
	}
	*fieldsOf(obj).source = ""
}

// AfterCommit returns how much longer a write that follows a commit may wait for its turn. They go in this order:
// migrate's Seal and Activate, mapi-machine's Paused=False, and sync's Synchronized=True.
//
// Safety needs no such wait, here or after a request. Without them, conflicts make one set's handover a quarter slower.
func AfterCommit(obj client.Object, now time.Time) time.Duration {
	if !HandoverIs(obj, ReasonCompleted) {
		return 0
	}
	return Within(3*time.Second, Condition(obj, HandoverCondition).LastTransitionTime.Time, now)
}

// Within returns what is left of a span that began at a time on another machine's clock, which may be ahead of ours.
func Within(span time.Duration, since, now time.Time) time.Duration {
	return lo.Ternary(now.Sub(since).Abs() < span, span-now.Sub(since), 0)
}
