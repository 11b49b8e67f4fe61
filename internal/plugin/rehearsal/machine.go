package rehearsal

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// membership are the labels that would make the Machine and its Node pass for a set's.
var membership = []string{mapi.SetLabel, clusterv1.MachineSetNameLabel, clusterv1.MachineDeploymentNameLabel}

// newMachine returns what the set would create, but fit to stand outside it, to take no work, and to wait for no hook.
func newMachine(facts *cluster.Facts, source pair.Converted, lifetime time.Duration) (*clusterv1.Machine, client.Object) {
	const longestPrefix = 47 // The name must fit in a label.
	set := source.Object.(*clusterv1.MachineSet).DeepCopy()
	name := strings.TrimRight(lo.Substring(set.Name, 0, longestPrefix), "-.") + "-rehearsal-" + rand.String(5)
	machine := &clusterv1.Machine{Spec: set.Spec.Template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: facts.CAPINamespace, Name: name,
		Labels: lo.Assign(lo.OmitByKeys(set.Spec.Template.Labels, membership), map[string]string{
			keys.RehearsalLabel: "true", corev1.LabelNodeExcludeBalancers: "true", clusterv1.ClusterNameLabel: facts.Name,
		}),
		Annotations: lo.OmitBy(set.Spec.Template.Annotations, func(key, _ string) bool {
			return strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) ||
				strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix) || key == clusterv1.PausedAnnotation || slices.Contains(shortCuts, key)
		}),
	}}
	keys.SetLifetime(machine, lifetime)
	// Should the plugin not live to see a drain fail, Cluster API gives up on it by itself.
	giveUp := new(int32(2 * drainTimeout.Seconds()))
	machine.Spec.Deletion.NodeDrainTimeoutSeconds, machine.Spec.Deletion.NodeVolumeDetachTimeoutSeconds = giveUp, giveUp
	plan.Shield(&pair.Pair{Facts: facts}, machine)
	if taint := keys.RehearsalTaint; !facts.Limits.Lacks(release.Taints) {
		machine.Spec.Taints = append(machine.Spec.Taints, clusterv1.MachineTaint{Key: taint.Key, Effect: taint.Effect, Propagation: clusterv1.MachineTaintPropagationAlways})
	}
	machine.Spec.InfrastructureRef.Kind, machine.Spec.InfrastructureRef.Name = facts.Provider().Machine.Name, name

	infra := facts.NewMachine(source.Infra)
	infra.SetNamespace(machine.Namespace)
	infra.SetName(name)
	infra.SetLabels(map[string]string{clusterv1.ClusterNameLabel: facts.Name})
	return machine, infra
}
