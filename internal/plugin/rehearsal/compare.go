package rehearsal

import (
	"encoding/json"
	"regexp"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func (r *Result) compare(node *corev1.Node) {
	var answer keys.Comparison
	if err := json.Unmarshal([]byte(node.Annotations[keys.ComparisonAnnotation]), &answer); err != nil || answer.Version != keys.ComparisonVersion {
		answer = keys.Comparison{Error: "mapi-machine's answer cannot be read; use the plugin of its release"}
	}
	if answer.Error != "" {
		r.Warnings = append(r.Warnings, "the instances were not compared: "+answer.Error)
	}
	for _, difference := range answer.Differences {
		difference.Field = "instance " + difference.Field
		r.Differences = append(r.Differences, difference)
	}
	r.Differences = append(r.Differences, keys.Differences(traitsOf(r.memberNode), traitsOf(node))...)
}

// ownLabel matches those that differ from Node to Node, that mark a rehearsal, or that are the Machine's own. check
// lists the last, which every Node gets under Cluster API.
var ownLabel = regexp.MustCompile(`^(kubernetes\.io/hostname|node\.kubernetes\.io/exclude-from-external-load-balancers)$|` +
	`^(machine-handover\.io/|cluster\.x-k8s\.io/|machine\.openshift\.io/cluster-api-)`)

// traitsOf returns what two Nodes of one template should have in common.
func traitsOf(node *corev1.Node) map[string]string {
	info := node.Status.NodeInfo
	traits := map[string]string{"Node architecture": info.Architecture, "Node OS": info.OSImage, "Node kubelet": info.KubeletVersion}
	for _, resource := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourcePods} {
		traits["Node "+string(resource)] = node.Status.Capacity.Name(resource, "").String()
	}
	for key, value := range node.Labels {
		if !ownLabel.MatchString(key) {
			traits["Node label "+key] = strconv.Quote(value)
		}
	}
	for _, taint := range lo.Without(fleet.LastingTaints(node), keys.RehearsalTaint.ToString()) {
		traits["Node taint "+taint] = "present"
	}
	return traits
}
