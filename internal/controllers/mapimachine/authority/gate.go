// Package authority decides, for Machines and MachineSets alike, whether Machine API may act.
//
// Each object is worked on by one pass at a time, and no action outlives its pass. A pass that acts stores Paused=False
// first; one that stores Paused=True does nothing else. So Paused=True means that nothing is in flight.
package authority

import (
	"cmp"
	"context"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
)

// Gate serves one kind.
type Gate struct {
	abandonment *mapi.Abandonment
	clock       clock.PassiveClock
	try         Trial
}

// Trial asks the API server, in a dry run, whether it would store a change of status.
type Trial func(ctx context.Context, before, after client.Object) error

// retryTrial is how soon a rejected one is repeated.
const retryTrial = 30 * time.Second

// NewGate returns a Gate that reads Leases from the given reader.
func NewGate(leases client.Reader, try Trial, clock clock.PassiveClock) *Gate {
	return &Gate{abandonment: mapi.NewAbandonment(leases, clock), clock: clock, try: try}
}

// Decide brings authority and the Paused condition in obj's status up to date, and says when to decide again if only
// time passes. If the object is then Active, the caller may act once it has stored that status.
func (g *Gate) Decide(ctx context.Context, obj client.Object) (again time.Duration, err error) {
	mapi.InitAuthority(obj)
	if !leavingMachineAPI(obj) {
		g.Forget(obj.GetName())
	} else if again, err = g.abandonment.Remaining(ctx, obj); err != nil {
		return 0, err
	} else if again == 0 {
		log.FromContext(ctx).Info("Rolling back an abandoned handover")
		mapi.RollBack(obj, mapi.WhyAbandoned)
	}
	if wait := mapi.AfterCommit(obj, g.clock.Now()); wait > 0 && awaitsActivate(obj) {
		return wait, nil
	}
	if mapi.StateOf(obj).Authority == mapi.MachineAPI && mapi.ConditionIs(obj, mapi.PausedCondition, corev1.ConditionTrue) {
		mapi.RemoveConditions(obj, mapiv1.InstanceExistsCondition) // It returns once the instance has been looked at.
	}
	if mapi.StateOf(obj).Authority == mapi.MachineAPI && mapi.ConditionIs(obj, mapi.AdoptableCondition, corev1.ConditionTrue) {
		mapi.RemoveConditions(obj, mapi.AdoptableCondition) // It was for one handover.
	}
	mapi.RemoveConditions(obj, mapi.FormerGroupsCondition)
	mapi.SetCondition(obj, pausedCondition(obj))
	retry, err := g.answerRequest(ctx, obj)
	return cmp.Or(again, retry), err
}

// answerRequest shows that there is someone to hand over to, and that the write with which it would begin is allowed.
func (g *Gate) answerRequest(ctx context.Context, obj client.Object) (again time.Duration, err error) {
	if mapi.StateOf(obj).Requested != mapi.MachineAPI || mapi.LeaderOf(obj) != mapi.ClusterAPI {
		mapi.RemoveConditions(obj, mapi.ReadyToLeadCondition)
		return 0, nil
	}
	if mapi.ConditionIs(obj, mapi.ReadyToLeadCondition, corev1.ConditionTrue) {
		return 0, nil
	}
	acting := obj.DeepCopyObject().(client.Object)
	mapi.SetCondition(acting, notPaused)
	answer := mapiv1.Condition{Type: mapi.ReadyToLeadCondition, Status: corev1.ConditionTrue}
	if err := g.try(ctx, obj, acting); mapi.Rejected(err) {
		answer.Status, answer.Severity, answer.Reason, answer.Message = corev1.ConditionFalse, mapiv1.ConditionSeverityError, mapi.ReasonWriteRejected, err.Error()
		again = retryTrial
	} else if err != nil {
		return 0, err
	}
	mapi.SetCondition(obj, answer)
	return again, nil
}

// Forget is called when the named object is gone.
func (g *Gate) Forget(name string) { g.abandonment.Forget(name) }

// Active reports whether Machine API has authority over obj and has said that it acts.
func Active(obj client.Object) bool {
	return mapi.StateOf(obj).Authority == mapi.MachineAPI && mapi.ConditionIs(obj, mapi.PausedCondition, corev1.ConditionFalse)
}

func awaitsActivate(obj client.Object) bool {
	return mapi.StateOf(obj).Authority == mapi.MachineAPI && role.Of(obj).Mirrored() && obj.GetDeletionTimestamp() == nil &&
		mapi.ConditionIs(obj, mapi.PausedCondition, corev1.ConditionTrue)
}

func leavingMachineAPI(obj client.Object) bool {
	state := mapi.StateOf(obj)
	return state.Authority == mapi.Migrating && state.Source == mapi.MachineAPI
}

func acknowledged(obj client.Object) bool {
	return mapi.ConditionIs(obj, mapi.PausedCondition, pausedCondition(obj).Status)
}

// pausedCondition is the same for Migrating and ClusterAPI, so that a commit costs no further write.
func pausedCondition(obj client.Object) mapiv1.Condition {
	return lo.Ternary(mapi.StateOf(obj).Authority == mapi.MachineAPI, notPaused, paused)
}

// OpenShift's own tests look for the authority's API value in the message.
var (
	notPaused = mapiv1.Condition{
		Type: mapi.PausedCondition, Status: corev1.ConditionFalse, Severity: mapiv1.ConditionSeverityInfo, Reason: mapi.ReasonNotPaused, Message: "MachineAPI is in charge",
	}
	paused = mapiv1.Condition{
		Type: mapi.PausedCondition, Status: corev1.ConditionTrue, Reason: mapi.ReasonPaused,
		Message: "ClusterAPI is in charge, or a handover is under way. Machine API has nothing in flight",
	}
)
