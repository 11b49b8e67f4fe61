package framework

import (
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// PoolLabel is what the set of StartPool selects by. Its value is the test's name.
const PoolLabel = "example.com/pool"

// StartPool creates an empty Cluster API set without a counterpart.
func (t *T) StartPool() *clusterv1.MachineSet {
	set, template := t.NativeSet(0)
	set.Name = t.Name + "-pool"
	set.Spec.Selector.MatchLabels = map[string]string{PoolLabel: t.Name}
	set.Spec.Template.Labels[PoolLabel] = t.Name
	t.Create(template, set)
	return set
}

// StartOutsider returns a Machine under Machine API that was given a set's labels after its launch.
func (t *T) StartOutsider(set *clusterv1.MachineSet) Machine {
	obj := t.Worker("x", MAPI)
	t.Create(obj)
	outsider := t.Machine(obj.Name)
	t.Until(func(g Gomega) { Running(g, outsider) })
	for key, value := range set.Spec.Selector.MatchLabels {
		t.Patch(obj, `{"metadata":{"labels":{%q:%q}}}`, key, value)
	}
	t.AwaitWarning("^NotAdopted: The ClusterAPI set " + set.Name)
	return outsider
}
