package plan

import (
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// Machine API's webhook lets no hook be added to a Machine that is being deleted. So a hook that the authority gains by
// then stays there, and must not pass for one that its owner has removed from the mirror. To tell the two apart, a
// mirror's base has a field for each hook that it has had.

func hookFields(mirror client.Object) merge.Fields {
	fields := merge.Fields{}
	if machine, isMachine := mirror.(*mapiv1.Machine); isMachine {
		for stage, hooks := range stages(machine) {
			for _, hook := range *hooks {
				fields[hookPath(stage, hook)] = "true"
			}
		}
	}
	return fields
}

func stages(machine *mapiv1.Machine) map[string]*[]mapiv1.LifecycleHook {
	return map[string]*[]mapiv1.LifecycleHook{"preDrain": &machine.Spec.LifecycleHooks.PreDrain, "preTerminate": &machine.Spec.LifecycleHooks.PreTerminate}
}

func hookPath(stage string, hook mapiv1.LifecycleHook) merge.Path {
	return merge.NewPath("hooks", stage, hook.Name, hook.Owner)
}

// withoutLateHooks returns what a mirror should be, less the hooks that come too late for it.
func withoutLateHooks(p *pair.Pair, desired client.Object) client.Object {
	machine, isMachine := desired.(*mapiv1.Machine)
	if !isMachine || !pair.Deleting(p.MAPI) {
		return desired
	}
	machine = machine.DeepCopy()
	base, held := p.Base(pair.MAPI, p.MAPI), hookFields(p.MAPI)
	fields, _ := p.Fields(desired, nil) // The merge reports a failure.
	for stage, hooks := range stages(machine) {
		if path := merge.NewPath("spec", "lifecycleHooks", stage); !base.Holds(path, fields[path]) {
			*hooks = slices.DeleteFunc(*hooks, func(hook mapiv1.LifecycleHook) bool {
				return held[hookPath(stage, hook)] == "" && !base.Has(hookPath(stage, hook))
			})
		}
	}
	return machine
}
