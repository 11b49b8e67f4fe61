package mirror

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// withoutMAPI handles a name that only Cluster API has.
func withoutMAPI(p *pair.Pair) plan.Step {
	switch {
	case p.IsMirror(pair.CAPI), p.CAPI == nil && p.Infra != nil && safety.Marked(p.Infra):
		return removeMirror(p, pair.CAPI)
	case p.CAPI == nil:
		return plan.Step{}
	case p.Authority() != "" || !safety.PausedByUs(p.CAPI):
	case pair.Deleting(p.CAPI):
		return removeMirror(p, pair.CAPI)
	default:
		return held("This is a mirror, and stays paused until the Machine API object of its name is restored. If that is not to be, delete it")
	}
	for _, part := range p.Parts(pair.CAPI) {
		// A paused one may be a mirror whose authority is still to be restored from a backup.
		if _, paused := safety.Pause(part); pair.HasSyncFinalizer(part) && (!paused || pair.Deleting(part)) {
			return plan.Step{Name: "DropFinalizer", Side: pair.CAPI, Writes: plan.Edit(plan.Patch, part, func(obj client.Object) {
				controllerutil.RemoveFinalizer(obj, keys.SyncFinalizer)
			})}
		}
	}
	return mirrorMember(p)
}

// withoutMirror takes away the mirror of a Machine that is to have none, and what says that it had one.
func withoutMirror(p *pair.Pair) plan.Step {
	if len(p.Parts(pair.CAPI)) > 0 {
		if !p.Facts.Anchored {
			return plan.Step{WaitingFor: "the anchor"} // Until then, this mirror may be what keeps drains switched on.
		}
		return removeMirror(p, pair.CAPI)
	}
	if step := plan.Activate(p, pair.MAPI); len(step.Writes) > 0 {
		return step
	}
	return plan.Step{Name: stepCopyStatus, Writes: plan.Edit(plan.PatchStatus, p.MAPI, func(obj client.Object) {
		mapi.RemoveConditions(obj, mapi.SynchronizedCondition)
	})}
}

// mirrorMember gives a Cluster API Machine a mirror if its set has a counterpart. Nothing else born there gets one.
func mirrorMember(p *pair.Pair) plan.Step {
	if p.Set == nil || !pair.Present(p.Set.MAPI) || p.Set.Leader() == "" || p.Set.Clash() != nil || !pair.Present(p.CAPI) || p.Infra == nil {
		return plan.Step{}
	}
	step, err := plan.Carry(p, pair.MAPI, false)
	if err != nil {
		event := plan.Warning(eventFailure, fmt.Sprintf("Cannot mirror this Machine to MachineAPI: %v", err))
		event.Lasting = true
		return plan.Step{WaitingFor: err.Error(), Events: []plan.Event{event}}
	}
	return step
}

// beforeMirroring says whether something comes before, or instead of, creating a Cluster API mirror.
func beforeMirroring(p *pair.Pair) (step plan.Step, stop bool) {
	switch {
	case p.Infra != nil:
		return removeMirror(p, pair.CAPI), true // An AWSMachine that has outlived its Machine.
	case pair.Deleting(p.MAPI):
		return plan.Activate(p, pair.MAPI), true
	}
	return awaitSet(p)
}

// awaitSet holds a member back until its set has a counterpart that can own it, or has failed to get one.
func awaitSet(p *pair.Pair) (step plan.Step, stop bool) {
	if p.Set == nil || !pair.Present(p.Set.MAPI) {
		return plan.Step{}, false
	}
	if err := p.Set.Clash(); err != nil {
		// The unrelated set could adopt this Machine's counterpart, and delete it as surplus.
		return reportFailure(p, &failure{reasonNameClash, fmt.Errorf("its set cannot be mirrored: %w", err)}), true
	}
	failed := mapi.ConditionIs(p.Set.MAPI, mapi.SynchronizedCondition, corev1.ConditionFalse)
	return plan.Step{WaitingFor: "its set's mirror"}, p.Set.Leader() == "" || !pair.Present(p.Set.CAPI) && !failed
}

// withoutAuthority handles a Machine API object under ClusterAPI that has no counterpart. It was either just born
// that way or its authority is gone, and only the first may lead to a launch.
func withoutAuthority(p *pair.Pair) plan.Step {
	if safety.Marked(p.MAPI) || pair.Deleting(p.MAPI) {
		return removeMirror(p, pair.MAPI)
	}
	if !newborn(p) {
		return reportFailure(p, &failure{reasonAuthorityMissing, errors.New("ClusterAPI has authority but no object of this name, " +
			"and creating one could launch instances: restore that object, or delete this one. " +
			"If this is a copy that is meant to launch, remove its annotation " + keys.MarkerAnnotation + " and any label " + keys.HeldLabel)})
	}
	if step, stop := awaitSet(p); stop {
		return step
	}
	seed, err := plan.Seed(p)
	if err != nil {
		return reportFailure(p, classify(p, pair.CAPI, err))
	}
	// Without the finalizer, deleting this object before it is marked would leave the new instance behind.
	if hold := plan.Edit(plan.Patch, p.MAPI, func(obj client.Object) { controllerutil.AddFinalizer(obj, keys.SyncFinalizer) }); len(hold) > 0 {
		return plan.Step{Name: seed.Name, Side: pair.MAPI, Confirm: p.Kind.Members(), Writes: hold}
	}
	return seed
}

// newborn reports whether nothing hints that the object has had a life before.
func newborn(p *pair.Pair) bool {
	_, hasMarker := p.MAPI.GetAnnotations()[keys.MarkerAnnotation]
	hasInstance := func(p *pair.Pair) bool { return pair.ProviderID(p.MAPI) != "" }
	return !hasMarker && !role.Held(p.MAPI) && !p.WasSynchronized() && !hasInstance(p) && !slices.ContainsFunc(p.Members, hasInstance)
}

// halfSeeded reports whether a newborn Machine's counterpart has been created but not yet its AWSMachine.
func halfSeeded(p *pair.Pair) bool {
	return p.Kind == pair.Machine && p.Leader() == pair.CAPI && p.Infra == nil &&
		newborn(p) && pair.Present(p.MAPI) && pair.HasSyncFinalizer(p.MAPI) &&
		pair.Present(p.CAPI) && pair.ProviderID(p.CAPI) == "" && pair.InfraRef(p.CAPI).Name == p.Name
}
