package handover

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// census refuses a set whose target would count other Machines than its source does. It would launch one for each
// that it misses, and delete one for each that it gains.
func census(set *pair.Pair, target pair.Side) *Obstacle {
	source := mapi.Other(target)
	var gained, missed []string
	for _, member := range set.Members {
		switch now, then := set.Counts(source, member.On(source)), set.Counts(target, member.On(target)); {
		case now == then || lag(set, member) != "":
		case then:
			gained = append(gained, member.Name)
		default:
			missed = append(missed, member.Name)
		}
	}
	switch {
	case len(missed) > 0:
		return refused("the %s set would not count %s, and would launch more: it counts those that it may own and whose labels match %s. Change their labels or owners",
			target, machines(missed), set.Selector(target))
	case len(gained) > 0:
		return refused("the %s set would also count %s, and would delete as many: it selects %s. Change their labels, or make them members under %s first",
			target, machines(gained), set.Selector(target), source)
	}
	return nil
}

func machines(names []string) string {
	if len(names) == 1 {
		return "Machine " + names[0]
	}
	return "the Machines " + mapi.Abridge(names, 10)
}

// lag says what a controller is about to change in how the set counts a Machine, or "" if nothing.
func lag(set, member *pair.Pair) string {
	for _, side := range pair.Sides {
		machine := member.On(side)
		if set.On(side) == nil {
			return fmt.Sprintf("the set has no %s counterpart yet", side)
		}
		if set.State().Authority == side && set.Counts(side, machine) && metav1.GetControllerOfNoCopy(machine) == nil && !member.IsMirror(side) {
			return fmt.Sprintf("the %s set has yet to adopt %s", side, member.Name)
		}
	}
	switch {
	case member.CAPI == nil:
		return fmt.Sprintf("member %s has no %s counterpart yet", member.Name, pair.CAPI)
	case member.MAPI == nil && keys.OwningSet(member.CAPI) != nil:
		return fmt.Sprintf("member %s has no %s counterpart yet", member.Name, pair.MAPI)
	case member.MAPI == nil:
		return "" // Only a set's own Machines get a mirror.
	case member.Leader() == "" || plan.OwnersLag(member):
		return fmt.Sprintf("the mirror of %s does not have the right owner yet", member.Name)
	case labelsLag(set, member):
		return fmt.Sprintf("the mirror of %s does not have its labels yet", member.Name)
	}
	return ""
}

// labelsLag looks at the labels that either selector reads and that conversion copies.
func labelsLag(set, member *pair.Pair) bool {
	ofMAPI, ofCAPI := labels.Set(member.MAPI.GetLabels()), labels.Set(member.CAPI.GetLabels())
	for _, side := range pair.Sides {
		requirements, _ := set.Selector(side).Requirements()
		for _, r := range requirements {
			key := r.Key()
			if key != clusterv1.ClusterNameLabel && key != clusterv1.MachineSetNameLabel && r.Matches(ofMAPI) != r.Matches(ofCAPI) {
				return true
			}
		}
	}
	return false
}

// checkAdoption is the census of one Machine. While it is a mirror, no set but its own can adopt it; in charge, any can.
func checkAdoption(p *pair.Pair, target pair.Side, converted pair.Converted) *Obstacle {
	if machine := p.On(target); machine != nil && keys.OwningSet(machine) != nil {
		return nil
	}
	if set := p.ActiveRival(target, converted.Object); set != "" {
		return refused("the %s set %s selects this Machine, and would adopt it and delete one as surplus: change the Machine's labels", target, set)
	}
	return nil
}
