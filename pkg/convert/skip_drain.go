package convert

import (
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Machine API's one annotation does the work of two in Cluster API. It stays on a converted object, and the two have its
// name as their value, which tells them from an admin's own.
var skipDrainInCAPI = []string{clusterv1.ExcludeNodeDrainingAnnotation, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation}

// FollowSkipDrain makes machine.openshift.io/exclude-node-draining work among the annotations of a Cluster API Machine
// or Machine template. It adds Cluster API's own while that is there, and takes them off when it is gone.
func FollowSkipDrain(annotations map[string]string) {
	_, skip := annotations[keys.SkipDrain]
	for _, key := range skipDrainInCAPI {
		if skip {
			setIfAbsent(annotations, key, keys.SkipDrain)
		} else if annotations[key] == keys.SkipDrain {
			delete(annotations, key)
		}
	}
}

func skipDrainToMAPI(annotations map[string]string) {
	if value, skip := annotations[clusterv1.ExcludeNodeDrainingAnnotation]; skip && value != keys.SkipDrain {
		setIfAbsent(annotations, keys.SkipDrain, value)
	}
	for _, key := range skipDrainInCAPI {
		delete(annotations, key) // Machine API never waits for volumes.
	}
}
