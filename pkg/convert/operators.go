package convert

import (
	"fmt"
)

const (
	osLabel          = mapiPrefix + "os-id"
	machinePoolLabel = "hive.openshift.io/machine-pool"
)

// reportOperators warns of the operators that a set relies on, and that know only Machine API.
func (s *scope) reportOperators(set *mapiForm) {
	if set.Labels[osLabel] == "Windows" {
		s.warn(CodeOperatorNeedsMachineAPI, entry(s.path("metadata.labels"), osLabel),
			"the Windows Machine Config Operator turns an instance into a Node only if it finds a Machine API Machine", "do not retire this set's mirrors")
	}
	if pool := set.Set.Labels[machinePoolLabel]; pool != "" {
		s.warn(CodeOperatorNeedsMachineAPI, entry("metadata.labels", machinePoolLabel),
			fmt.Sprintf("Hive applies the MachinePool %s to the Machine API set, where its edits would be denied, and makes that set again if it goes", pool),
			"leave the set to Machine API")
	}
}
