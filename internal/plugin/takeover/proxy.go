package takeover

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// proxy returns the variables that mapi-machine needs: those that it has, which an admin may have changed, and then stock's.
func (s *Survey) proxy() (variables []corev1.EnvVar) {
	_, theirs := s.withContainer(stockcontrollers.MachineContainer)
	candidates := theirs.Env
	if own := s.Own(fleet.MAPIMachine); own != nil {
		candidates = slices.Concat(own.Spec.Template.Spec.Containers[0].Env, candidates)
	}
	return withMissing(nil, where(candidates, func(v corev1.EnvVar) bool { return strings.HasSuffix(v.Name, "_PROXY") }))
}

func withMissing(env, more []corev1.EnvVar) []corev1.EnvVar {
	for _, variable := range more {
		if !slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == variable.Name }) {
			env = append(env, variable)
		}
	}
	return env
}

// copyProxy has nothing to do unless the admin applied the manifests.
func (s *Survey) copyProxy() Step {
	own := s.Own(fleet.MAPIMachine)
	if own == nil {
		return Step{}
	}
	return edit(own, "use the proxy that stock uses", func(d *appsv1.Deployment) {
		container := &d.Spec.Template.Spec.Containers[0]
		container.Env = withMissing(container.Env, s.proxy())
	})
}
