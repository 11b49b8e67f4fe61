package status

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/gitops"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// gitNotes says what to do about a revert. Nothing in the cluster shows one: the tool's apply is denied, or changes
// nothing, and the guards keep it from pruning.
func gitNotes(groups []*fleet.Group) []string {
	var names []string
	unretire := ""
	for _, g := range groups {
		if p := g.Root; p.CAPI != nil && fleet.InCharge(p) == pair.CAPI && (gitops.Tracker(p.CAPI) != "" || lo.HasKey(p.CAPI.GetAnnotations(), keys.GuardedAnnotation)) {
			names, unretire = append(names, g.Name()), lo.Ternary(p.MAPI == nil, " --unretire", unretire)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Git must hold the Cluster API manifests of %s. If their commit has been reverted, run oc handover migrate %s --to MachineAPI%s.",
		assess.Abridge(names), lo.Ternary(len(names) == 1, names[0], "NAME..."), unretire)}
}
