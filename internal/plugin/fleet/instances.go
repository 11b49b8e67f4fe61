package fleet

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// InstanceID returns the id of a Machine's instance, or "". If its objects disagree it returns all their ids.
func InstanceID(p *pair.Pair) string {
	recorded := append(p.Facts.InstanceIDs(p.Infra), pair.ProviderID(p.MAPI), pair.ProviderID(p.CAPI))
	var ids []string
	for _, id := range recorded {
		if id != "" {
			ids = append(ids, path.Base(id))
		}
	}
	slices.Sort(ids)
	return strings.Join(slices.Compact(ids), ",")
}

// Census records which instances a group has.
type Census struct {
	ids map[string]string
	// lost are the Machines that still name an instance which is gone.
	lost     []string
	replicas int
}

// Census leaves out Machines that have no instance yet, or are being deleted.
func (g *Group) Census() Census {
	census := Census{ids: map[string]string{}}
	for _, machine := range g.Machines() {
		switch id := InstanceID(machine); {
		case id == "" || pair.Deleting(machine.On(InCharge(machine))):
		case Lost(machine):
			census.lost = append(census.lost, machine.Name)
		default:
			census.ids[machine.Name] = id
		}
	}
	if set := g.Root.On(InCharge(g.Root)); set != nil && g.Root.Kind == pair.MachineSet {
		census.replicas = int(pair.Replicas(set))
	} else if !g.Exists() || g.Root.Kind == pair.Machine {
		census.replicas = notScalable
	}
	return census
}

const notScalable = -1

// Instances is how the instances compare with an earlier Census.
type Instances struct {
	Unchanged int `json:"unchanged"`
	// ScaledAway counts the Machines that went because their set asks for fewer.
	ScaledAway int `json:"scaledAway,omitempty"`
	// LostBefore names the Machines whose instance was gone already.
	LostBefore []string `json:"lostBefore,omitempty"`
	// Changed are the Machines that have another instance, or went for no such reason.
	Changed []ChangedInstance `json:"changed,omitempty"`
}

// ChangedInstance is a Machine that lost its instance. After is empty if that, or the Machine, is gone or going.
type ChangedInstance struct {
	Machine string `json:"machine"`
	Before  string `json:"before"`
	After   string `json:"after,omitempty"`
}

// Compare adds one group to the tally.
func (i *Instances) Compare(before, after Census) {
	surplus := 0
	if after.replicas != notScalable {
		surplus = len(before.ids) - after.replicas
	}
	i.LostBefore = append(i.LostBefore, before.lost...)
	for _, name := range slices.Sorted(maps.Keys(before.ids)) {
		switch now := after.ids[name]; {
		case now == before.ids[name]:
			i.Unchanged++
		case now == "" && surplus > 0 && !slices.Contains(after.lost, name):
			i.ScaledAway++
			surplus--
		default:
			i.Changed = append(i.Changed, ChangedInstance{name, before.ids[name], now})
		}
	}
}
