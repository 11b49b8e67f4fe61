package fleet

import (
	"encoding/json"
	"errors"
	"fmt"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// Idle returns the controller that has authority over a pair, and has yet to show that it acts on it, or "". For a
// Machine that takes a look at its instance.
func Idle(p *pair.Pair) mapi.Actor {
	side := InCharge(p)
	for _, part := range p.Parts(side) {
		// A user's own pause is no fault of the manager's.
		if _, paused := safety.Pause(part); safety.PauseAcknowledged(part) && (!paused || safety.PausedByUs(part)) {
			return p.ManagerOf(part)
		}
	}
	switch {
	case p.Kind == pair.MachineSet || InstanceID(p) == "" || Lost(p) || Leaving(p):
	case side == pair.MAPI && mapi.Condition(p.MAPI, mapi.PausedCondition) != nil && !mapi.ConditionIs(p.MAPI, mapiv1.InstanceExistsCondition, corev1.ConditionTrue):
		return mapi.MAPIMachine
	case side == pair.CAPI && p.Infra != nil && !safety.PauseAcknowledged(p.Infra):
		if adopted, _ := p.Facts.Adopted(p.Infra); !adopted {
			return p.Facts.ProviderManager()
		}
	}
	return ""
}

// Lost reports whether the side in charge of a Machine has found its instance gone.
func Lost(p *pair.Pair) bool {
	if machine, isMachine := p.MAPI.(*mapiv1.Machine); isMachine && InCharge(p) == pair.MAPI {
		return InstanceID(p) != "" && lo.FromPtr(machine.Status.Phase) == mapiv1.PhaseFailed
	}
	return p.Facts.Lost(p.Infra)
}

// Failure returns what the side in charge of a Machine cannot do for it, in that side's own words, or nil.
func Failure(p *pair.Pair) error {
	if machine, isMachine := p.MAPI.(*mapiv1.Machine); isMachine && InCharge(p) == pair.MAPI {
		message := lo.FromPtr(machine.Status.ErrorMessage)
		if c := mapi.Condition(machine, mapiv1.InstanceExistsCondition); message == "" && c != nil && (c.Status == corev1.ConditionUnknown || launchFailed(machine)) {
			message = c.Message
		}
		return lo.Ternary(message == "", nil, errors.New("mapi-machine says: "+message))
	}
	if p.Kind == pair.MachineSet || p.Infra == nil {
		return nil
	}
	look := lo.Ternary(InstanceID(p) == "", p.Facts.Launched, p.Facts.Adopted)
	if _, err := look(p.Infra); err != nil {
		return fmt.Errorf("%s says: %w", p.Facts.Provider().Name, err)
	} else if Lost(p) {
		return fmt.Errorf("%s says: the instance is %s", p.Facts.Provider().Name, p.Facts.InstanceState(p.Infra))
	}
	return nil
}

// launchFailed also holds while mapi-machine is still trying, as it does when EC2 lacks the capacity.
func launchFailed(machine *mapiv1.Machine) bool {
	var status struct{ Conditions []metav1.Condition }
	return json.Unmarshal(lo.FromPtr(machine.Status.ProviderStatus).Raw, &status) == nil &&
		meta.IsStatusConditionFalse(status.Conditions, string(mapiv1.MachineCreation))
}
