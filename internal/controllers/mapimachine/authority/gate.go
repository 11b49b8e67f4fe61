// Package authority decides, for Machines and MachineSets alike, whether Machine API may act.
//
// Each object is worked on by one pass at a time, and no action outlives its pass. A pass that acts stores Paused=False
// first; one that stores Paused=True does nothing else. So Paused=True means that nothing is in flight.
package authority

import (
	"context"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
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
}

// NewGate returns a Gate that reads Leases from the given reader.
func NewGate(leases client.Reader, clock clock.PassiveClock) *Gate {
	return &Gate{abandonment: mapi.NewAbandonment(leases, clock), clock: clock}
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
	mapi.SetCondition(obj, pausedCondition(obj))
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
// OpenShift's own tests look for the authority's API value in the message.
func pausedCondition(obj client.Object) mapiv1.Condition {
	if mapi.StateOf(obj).Authority == mapi.MachineAPI {
		return mapiv1.Condition{
			Type: mapi.PausedCondition, Status: corev1.ConditionFalse, Severity: mapiv1.ConditionSeverityInfo,
			Reason: mapi.ReasonNotPaused, Message: "MachineAPI is in charge",
		}
	}
	message := "ClusterAPI is in charge, or a handover is under way. Machine API has nothing in flight"
	if mapi.StateOf(obj).Requested == mapi.MachineAPI && !leavingMachineAPI(obj) {
		message += mapi.ReadyToLead
	}
	return mapiv1.Condition{Type: mapi.PausedCondition, Status: corev1.ConditionTrue, Reason: mapi.ReasonPaused, Message: message}
}
