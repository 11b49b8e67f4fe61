package assess

import (
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// risk is a cause to move a group late. One of a higher rank outweighs any number of lower ones.
type risk struct {
	rank int
	why  string
}

// The ranks, lowest first.
const (
	riskOfNeighbours = iota + 1
	riskOfSpecialWork
	riskToTheCluster
)

// risksOf returns them with the gravest first.
func risksOf(s Subject, result Result) (risks []risk) {
	if s.HasRouters {
		risks = append(risks, risk{riskToTheCluster, "it runs the routers"})
	}
	machine := fleet.MachineOf(s.Root.MAPI)
	roles := sets.New(machine.Labels[roleLabel])
	for key := range machine.Spec.Labels {
		if role, isRole := strings.CutPrefix(key, clusterv1.NodeRoleLabelPrefix+"/"); isRole {
			roles.Insert(role)
		}
	}
	if roles.Delete("", "worker").Len() > 0 {
		serves := roles.HasAny("infra", "ingress", "router")
		risks = append(risks, risk{lo.Ternary(serves, riskToTheCluster, riskOfSpecialWork), "its Nodes have the role " + strings.Join(sets.List(roles), ", ")})
	}
	if len(machine.Spec.Taints) > 0 {
		risks = append(risks, risk{riskOfSpecialWork, "its Nodes are tainted, so their pods may have nowhere else to go"})
	}
	if len(s.HookOwners()) > 0 {
		risks = append(risks, risk{riskOfSpecialWork, "an operator guards its deletions"})
	}
	if len(result.Findings) > 0 {
		risks = append(risks, risk{riskOfNeighbours, "it has " + console.Count(len(result.Findings), "warning")})
	}
	if len(result.Dependents) > 0 {
		risks = append(risks, risk{riskOfNeighbours, "it has " + console.Count(len(result.Dependents), "dependent")})
	}
	slices.SortStableFunc(risks, func(a, b risk) int { return b.rank - a.rank })
	return risks
}

const roleLabel = "machine.openshift.io/cluster-api-machine-role"

// FindRouters marks the subjects on whose Nodes OpenShift's routers run, if the user may list those pods.
func FindRouters(ctx context.Context, f *fleet.Fleet, subjects []Subject) error {
	var pods corev1.PodList
	if err := f.Client.List(ctx, &pods, client.InNamespace("openshift-ingress")); err != nil {
		return lo.Ternary(apierrors.IsForbidden(err), nil, err)
	}
	nodes := sets.New(lo.Map(pods.Items, func(pod corev1.Pod, _ int) string { return pod.Spec.NodeName })...).Delete("")
	for i, s := range subjects {
		subjects[i].HasRouters = slices.ContainsFunc(s.Machines(), func(p *pair.Pair) bool { return nodes.Has(p.NodeName()) })
	}
	return nil
}
