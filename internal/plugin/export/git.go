package export

import (
	"path"
	"regexp"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/gitops"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// trackingNames are the keys that Argo CD and Flux write themselves, to know an object for theirs.
var trackingNames = []string{"tracking-id", "installation-id", "instance", "name", "namespace", "checksum"}

// KeepGitOpsOptions gives an object what the admin has told Argo CD or Flux on the sources, of which the last wins.
func KeepGitOpsOptions(obj client.Object, sources ...client.Object) {
	isOption := func(key, _ string) bool {
		return gitops.ToolOf(key) != "" && !slices.Contains(trackingNames, path.Base(key))
	}
	for _, source := range lo.Compact(sources) {
		source = pair.Copy(source)
		gitops.Unguard(source, "")
		obj.SetLabels(lo.Assign(obj.GetLabels(), lo.PickBy(source.GetLabels(), isOption)))
		obj.SetAnnotations(lo.Assign(obj.GetAnnotations(), lo.PickBy(source.GetAnnotations(), isOption)))
	}
}

var (
	limits = []string{keys.MAPIMinSize, keys.MAPIMaxSize, keys.CAPIMinSize, keys.CAPIMaxSize}
	// capacity follows from the instance type, and mapi-machine keeps it so.
	capacity = []string{
		"machine.openshift.io/vCPU", "machine.openshift.io/memoryMb", "machine.openshift.io/GPU",
		keys.CapacityPrefix + "cpu", keys.CapacityPrefix + "memory", keys.CapacityPrefix + "gpu-count",
	}
	architectureAlone = regexp.MustCompile(`^kubernetes\.io/arch=\w+$`)
)

// DropLiveFields takes out of a subject's set what controllers keep changing, and a GitOps tool would keep changing back.
func DropLiveFields(s assess.Subject, obj client.Object) {
	annotations := obj.GetAnnotations()
	switch set := obj.(type) {
	case *mapiv1.MachineSet:
		set.Spec.Replicas = lo.Ternary(s.IsAutoscaled(), nil, set.Spec.Replicas)
	case *clusterv1.MachineSet:
		set.Spec.Replicas = lo.Ternary(s.IsAutoscaled(), nil, set.Spec.Replicas)
		// Without limits, a set lists nothing of its template for the autoscaler.
		set.Annotations = lo.OmitByKeys(annotations, limits)
		convert.RefreshAutoscalerKeys(set)
		annotations = lo.Assign(set.Annotations, lo.PickByKeys(annotations, limits))
	default:
		return
	}
	dropped := append([]string{keys.AutoscalerOwner}, capacity...)
	if s.ScaledBy() != "" {
		dropped = append(dropped, limits...)
	}
	if listed := keys.CapacityPrefix + "labels"; architectureAlone.MatchString(annotations[listed]) {
		dropped = append(dropped, listed)
	}
	obj.SetAnnotations(lo.OmitByKeys(annotations, dropped))
}

// Guard keeps the objects from being pruned, as they would be when their commit is reverted. The deletion of a set that is
// in charge terminates its instances, and without its template it can neither launch nor be handed over.
func Guard(objects ...client.Object) {
	for _, obj := range objects {
		gitops.Guard(obj, gitops.ForFile)
	}
}
