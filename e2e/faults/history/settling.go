package history

import (
	"fmt"
	"slices"
	"strconv"
)

func pairsSettle(h *History) (broken []string) {
	pairs := h.Pairs()
	for key, p := range pairs {
		if why := unsettled(key, p); why != "" {
			broken = append(broken, fmt.Sprintf("%s has not settled: %s", key, why))
		}
	}
	for _, instance := range h.Instances {
		if _, exists := pairs[Key{Machine, instance.Machine}]; !exists && !instance.Terminated {
			broken = append(broken, fmt.Sprintf("instance %s has outlived Machine %s", instance.ID, instance.Machine))
		}
	}
	return broken
}

func unsettled(key Key, p Pair) string {
	switch {
	case p.Leader() == "":
		return "something is left of it, but no authority"
	case p.Lease != nil && p.Lease.Holder != "":
		return "its Lease is held"
	case p.CAPI == nil, key.Kind == Machine && p.Infra == nil:
		return "its Cluster API side is missing"
	}
	for _, side := range []Side{MAPI, CAPI, Infra} {
		if o := p.On(side); o != nil {
			if why := outOfRole(o, (side == MAPI) != (p.Leader() == MAPI)); why != "" {
				return fmt.Sprintf("the %s object %s", side, why)
			}
		}
	}
	switch {
	case p.MAPI == nil:
		return "" // Its Machine API copy was retired.
	case p.MAPI.Authority != p.Leader():
		return fmt.Sprintf("its authority is %q", p.MAPI.Authority)
	case p.blocked():
		return ""
	case p.hasRequest():
		return "its request stands"
	case !p.MAPI.Synchronized.True(), p.MAPI.SynchronizedGeneration < p.On(p.Leader()).Generation:
		return "it is not Synchronized"
	}
	for _, field := range []Field{Replicas, Note, OtherNote, Unconvertible} {
		if p.Value(MAPI, field) != p.Value(CAPI, field) {
			return fmt.Sprintf("its sides differ in %s", field)
		}
	}
	return ""
}

func outOfRole(o *Object, mirror bool) string {
	switch {
	case o.Deleting:
		return "is deleting"
	case o.Marked != mirror:
		return fmt.Sprintf("has marked=%t", o.Marked)
	case o.Side != MAPI && o.PauseAsked != mirror:
		return fmt.Sprintf("has paused annotation=%t", o.PauseAsked)
	case o.Paused.Status == "" || o.Paused.True() != mirror:
		return fmt.Sprintf("has Paused=%q", o.Paused.Status)
	}
	return ""
}

// machinesAreServed checks that one API has done its job for the objects that it leads. It looks at no mirror.
func machinesAreServed(side Side) func(*History) []string {
	return func(h *History) (broken []string) {
		pairs := h.Pairs()
		for key, p := range pairs {
			if p.Leader() != side || p.On(side) == nil {
				continue
			}
			if why := h.unserved(p.On(side), pairs); why != "" {
				broken = append(broken, fmt.Sprintf("%s under %s %s", key, side, why))
			}
		}
		return broken
	}
}

func (h *History) unserved(o *Object, pairs map[Key]Pair) string {
	switch {
	case o.Deleting:
		return "has not gone away"
	case o.Paused.Status != "False":
		return "is paused"
	case o.Key.Kind == MachineSet:
		members := 0
		for _, p := range pairs {
			if member := p.On(o.Side); member != nil && member.Set == o.Key.Name {
				members++
			}
		}
		if strconv.Itoa(members) != o.Fields[Replicas] {
			return fmt.Sprintf("has %d members for %s replicas", members, o.Fields[Replicas])
		}
	case !slices.ContainsFunc(h.Instances, func(i Instance) bool { return i.Machine == o.Key.Name && !i.Terminated }):
		return "has no instance"
	case o.Phase != "Running":
		return fmt.Sprintf("is in phase %q", o.Phase)
	}
	return ""
}

func noWritesAtRest(h *History) (broken []string) {
	for _, w := range h.Writes {
		if !h.RestingSince.IsZero() && w.Time.After(h.RestingSince) {
			broken = append(broken, fmt.Sprintf("a write at rest, at %s: %s", w.Time.Format(clock), w.Request))
		}
	}
	return broken
}
