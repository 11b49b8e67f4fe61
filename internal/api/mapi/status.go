package mapi

import (
	"context"
	"fmt"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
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
