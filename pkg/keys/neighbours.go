package keys

// What the autoscaler, its operator and the termination handler go by.
const (
	// MAPIMinSize and the next three are a set's limits.
	MAPIMinSize = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size"
	MAPIMaxSize = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size"
	CAPIMinSize = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
	CAPIMaxSize = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
	// AutoscalerOwner is namespace/name of the MachineAutoscaler that has set the limits.
	AutoscalerOwner = "autoscaling.openshift.io/machineautoscaler"

	// CapacityPrefix starts the annotations that say what a Node of an empty set would offer.
	CapacityPrefix = "capacity.cluster-autoscaler.kubernetes.io/"

	// MAPIDeleteMark and the next two make a Machine the first to go when its set shrinks.
	MAPIDeleteMark   = "machine.openshift.io/delete-machine"
	LegacyDeleteMark = "machine.openshift.io/cluster-api-delete-machine"
	CAPIDeleteMark   = "cluster.x-k8s.io/delete-machine"

	// SkipDrain lets a Machine go without a drain, and without waiting for its pre-drain hooks.
	SkipDrain = "machine.openshift.io/exclude-node-draining"

	// SpotLabel brings the termination handler to a Node, and its health check to a Machine.
	SpotLabel = "machine.openshift.io/interruptible-instance"
)

// Autoscaled reports whether the annotations are those of a set, of either API, that the autoscaler may scale.
func Autoscaled(annotations map[string]string) bool {
	return annotations[MAPIMaxSize] != "" || annotations[CAPIMaxSize] != ""
}

// HasMAPIDeleteMark reports whether the annotations mark a Machine for Machine API, which needs a value to see a mark.
func HasMAPIDeleteMark(annotations map[string]string) bool {
	return annotations[MAPIDeleteMark] != "" || annotations[LegacyDeleteMark] != ""
}
