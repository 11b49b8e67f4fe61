package mirror

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const reasonMarkNotCarried = "DeleteMarkNotCarried"

// forward returns a step with a name if an edit of the mirror has yet to reach the authority.
func forward(p *pair.Pair) (plan.Step, error) {
	deleting := pair.Deleting(p.MAPI) || pair.Deleting(p.CAPI)
	// A handover that follows at once takes the edits along. One that is held up must not leave a set unscaled.
	if p.Kind == pair.MachineSet && pair.Deleting(p.On(p.Leader())) || !deleting && p.State().HasRequest() && !heldUp(p) {
		return plan.Step{}, nil
	}
	step, err := plan.Forward(p)
	if member := p.MarkInTransit(); step.WaitingFor != "" && mapi.ConditionIs(member.MAPI, mapi.SynchronizedCondition, corev1.ConditionFalse) {
		return reportFailure(p, &failure{reasonMarkNotCarried, fmt.Errorf("the lower count of replicas waits for %s, which cannot be mirrored: %s",
			step.WaitingFor, mapi.Condition(member.MAPI, mapi.SynchronizedCondition).Message)}), nil
	}
	return step, err
}

// heldUp reports whether migrate has said that the handover does not follow at once.
func heldUp(p *pair.Pair) bool {
	return mapi.ConditionIs(p.MAPI, mapi.HandoverCondition, corev1.ConditionFalse)
}

// tendAuthority keeps up on a Cluster API authority what its neighbours need, also once it has been retired.
func tendAuthority(p *pair.Pair) plan.Step {
	if p.CAPI == nil || p.LeadingSide() != pair.CAPI || p.UnderWay() || lo.HasKey(p.CAPI.GetAnnotations(), clusterv1.PausedAnnotation) {
		return plan.Step{}
	}
	if writes := plan.Edit(plan.Patch, p.CAPI, followSkipDrain); len(writes) > 0 {
		return plan.Step{Name: "SkipDrain", Side: pair.CAPI, Writes: writes}
	}
	if p.Kind == pair.Machine {
		return plan.YieldToSet(p)
	}
	if pair.Deleting(p.CAPI) || p.MAPI == nil && !lo.HasKey(p.CAPI.GetAnnotations(), convert.DerivedAnnotation) {
		return plan.Step{} // It has never been ours.
	}
	return plan.Step{Name: "DescribeNodes", Side: pair.CAPI, Writes: plan.Edit(plan.Patch, p.CAPI, func(obj client.Object) {
		convert.RefreshAutoscalerKeys(obj.(*clusterv1.MachineSet))
	})}
}

// followSkipDrain gives Machine API's annotation its whole effect, which includes passing over the pre-drain hooks.
func followSkipDrain(obj client.Object) {
	if set, isSet := obj.(*clusterv1.MachineSet); isSet {
		convert.FollowSkipDrain(set.Spec.Template.Annotations)
		return
	}
	annotations := obj.GetAnnotations()
	if convert.FollowSkipDrain(annotations); pair.Deleting(obj) && lo.HasKey(annotations, keys.SkipDrain) {
		maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) })
	}
}

// afterDrain are the stages of a deletion in Cluster API that come after the drain.
var afterDrain = []string{
	clusterv1.MachineDeletingWaitingForVolumeDetachReason, clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
	clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason, clusterv1.MachineDeletingWaitingForBootstrapDeletionReason,
	clusterv1.MachineDeletingDeletingNodeReason, clusterv1.MachineDeletingDeletionCompletedReason,
}

// reportLifecycle sets on a Machine API mirror the conditions by which the owners of hooks know their turn.
func reportLifecycle(authority *clusterv1.Machine, mirror *mapiv1.Machine) {
	mapi.ReportHooks(mirror)
	if stage := meta.FindStatusCondition(authority.Status.Conditions, clusterv1.MachineDeletingCondition); stage != nil && slices.Contains(afterDrain, stage.Reason) {
		mapi.SetCondition(mirror, mapiv1.Condition{Type: mapiv1.MachineDrained, Status: corev1.ConditionTrue, Message: "Cluster API is past the drain"})
	}
}

// markChanged passes the events that can end a set's wait for a member's delete mark.
var markChanged = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	DeleteFunc: func(e event.DeleteEvent) bool { return pair.HasDeleteMark(e.Object) },
	UpdateFunc: func(e event.UpdateEvent) bool {
		return pair.HasDeleteMark(e.ObjectOld) || pair.HasDeleteMark(e.ObjectNew)
	},
}
