package mapi

import (
	"fmt"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// ReportHooks sets the conditions that say whether hooks hold up the Machine's drain and its termination.
func ReportHooks(machine *mapiv1.Machine) {
	report := func(kind mapiv1.ConditionType, step string, hooks []mapiv1.LifecycleHook) {
		if len(hooks) == 0 {
			SetCondition(machine, mapiv1.Condition{Type: kind, Status: corev1.ConditionTrue})
			return
		}
		names := lo.Map(hooks, func(hook mapiv1.LifecycleHook, _ int) string {
			return fmt.Sprintf("%s (owner %s)", hook.Name, hook.Owner)
		})
		SetCondition(machine, mapiv1.Condition{
			Type: kind, Status: corev1.ConditionFalse, Severity: mapiv1.ConditionSeverityWarning, Reason: mapiv1.MachineHookPresent,
			Message: fmt.Sprintf("%s waits for these hooks to be removed: %s", step, strings.Join(names, ", ")),
		})
	}
	report(mapiv1.MachineDrainable, "The drain", machine.Spec.LifecycleHooks.PreDrain)
	report(mapiv1.MachineTerminable, "Termination", machine.Spec.LifecycleHooks.PreTerminate)
}
