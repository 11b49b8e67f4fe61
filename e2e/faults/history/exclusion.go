package history

import (
	"fmt"
	"slices"
	"strconv"
)

// neverBothActive counts a side as active from when it is allowed to act until its controller says that it has stopped.
func neverBothActive(h *History) (broken []string) {
	for key, t := range h.timelines() {
		acting := map[Side]bool{}
		for _, p := range t {
			mapiActive := p.MAPI != nil && (p.MAPI.Authority == MAPI || p.MAPI.Paused.Status == "False")
			var capiActive bool
			for _, side := range []Side{CAPI, Infra} {
				// These controllers act only on an object that lacks the annotation and does not say Paused=True.
				o := p.On(side)
				acting[side] = o != nil && !o.Paused.True() && (acting[side] || !o.PauseAsked)
				capiActive = capiActive || acting[side] || o != nil && !o.PauseAsked
			}
			if mapiActive && capiActive {
				broken = append(broken, fmt.Sprintf("both sides of %s are active at revision %d", key, p.Revision))
				break
			}
		}
	}
	return broken
}

// onlyInstancesAskedFor holds launches and terminations to what creation, scaling and deletion account for.
func onlyInstancesAskedFor(h *History) (broken []string) {
	launched, terminated := map[string]string{}, 0
	for _, instance := range h.Instances {
		if first, again := launched[instance.Machine]; again {
			broken = append(broken, fmt.Sprintf("Machine %s launched both %s and %s", instance.Machine, first, instance.ID))
		}
		launched[instance.Machine] = instance.ID
		if instance.Terminated {
			terminated++
		}
	}
	launches, terminations := h.askedFor()
	if len(launched) > launches {
		broken = append(broken, fmt.Sprintf("%d instances were launched, and %d asked for", len(launched), launches))
	}
	if terminated > terminations {
		broken = append(broken, fmt.Sprintf("%d instances were terminated, and %d asked for", terminated, terminations))
	}
	return broken
}

func (h *History) askedFor() (launches, terminations int) {
	timelines := h.timelines()
	launches = h.Ordered
	for _, e := range h.Edits {
		if e.Field == Replicas {
			up, down := scaledBy(e, timelines[e.Key])
			launches, terminations = launches+up, terminations+down
		}
	}
	for _, uid := range h.Deletions {
		i := slices.IndexFunc(h.Changes, func(o Object) bool { return o.UID == uid && (o.Deleting || o.Gone) })
		if i < 0 {
			continue
		}
		deleted := h.Changes[i]
		switch {
		case deleted.Key.Kind == Machine && deleted.Key.Name != SubjectIn(deleted.Key.Name):
			launches, terminations = launches+1, terminations+1 // Its set replaces it.
		case deleted.Key.Kind == Machine:
			terminations++
		case deletedAsAuthority(deleted, timelines[deleted.Key]):
			terminations += len(h.Instances)
		}
	}
	return launches, terminations
}

// deletedAsAuthority reports whether the object led when it was deleted, or was given authority back before it went.
// A Cluster API target does not lead until it is unmarked.
func deletedAsAuthority(deleted Object, t timeline) bool {
	before, from := t.around(deleted.Revision)
	return slices.ContainsFunc(append(timeline{before}, from...), func(p Pair) bool {
		o := p.On(deleted.Side)
		return o != nil && o.UID == deleted.UID && p.Leader() == o.Side && (o.Side == MAPI || !o.Marked)
	})
}

// scaledBy returns how many launches and terminations an edit of the replicas can account for.
func scaledBy(e Edit, t timeline) (up, down int) {
	before, from := t.around(e.Revision)
	if !slices.ContainsFunc(from, func(p Pair) bool { return p.Leader() != "" && p.Value(p.Leader(), Replicas) == e.Value }) {
		return 0, 0 // It never reached the authority.
	}
	var counts []int
	for _, value := range []string{e.Value, before.Value(MAPI, Replicas), before.Value(CAPI, Replicas)} {
		if count, err := strconv.Atoi(value); err == nil {
			counts = append(counts, count)
		}
	}
	if len(counts) == 3 && counts[1] != counts[2] {
		// It raced with an edit to the other side, and either may have been acted on first.
		spread := slices.Max(counts) - slices.Min(counts)
		return spread, spread
	}
	return max(0, counts[0]-counts[1]), max(0, counts[1]-counts[0])
}
