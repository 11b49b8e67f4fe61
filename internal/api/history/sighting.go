package history

import (
	"cmp"
	"slices"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
)

const (
	// MaxText is how many characters are kept of a name, reason or message.
	MaxText = 500
	// sameRun is how long after an entry its asker's requests for members count as part of it.
	sameRun = time.Hour
)

// Sighting is what the record needs of a Machine API object at one moment.
type Sighting struct {
	// entry is the request that stands, or else the last one.
	entry  Entry
	leader mapiv1.MachineAuthority
	member string
	gone   bool
	// undone is set if authority has gone back after a commit, while the request stands.
	undone bool
	seen   metav1.Time
}

// Sight returns what is new in an object, if anything. before is nil when the object is first seen, and after is nil
// when it is gone.
func Sight(before, after client.Object, now time.Time) (sighting Sighting, isNew bool) {
	obj := cmp.Or(after, before)
	standing := standingOf(obj)
	if before != nil && after != nil && standingOf(before) == standing {
		return sighting, false
	}
	sighting = Sighting{leader: standing.leader, gone: after == nil, seen: metav1.NewTime(now).Rfc3339Copy(), entry: Entry{
		Kind: mapi.LeaseOwner(obj).Kind, Name: mapi.LeaseOwner(obj).Name, To: standing.to, Asker: AskerOf(obj), Outcome: standing.outcome, Detail: standing.detail,
	}}
	sighting.undone = before != nil && standingOf(before).leader == standing.to && standingOf(before).to == standing.to && standing.leader != standing.to
	for _, text := range []*string{&sighting.entry.User, &sighting.entry.Reason, &sighting.entry.Detail} {
		*text = lo.Ellipsis(*text, MaxText)
	}
	if standing.outcome == Completed {
		sighting.entry.Ended = new(mapi.Condition(obj, mapi.HandoverCondition).LastTransitionTime)
	}
	if asked := &sighting.entry.Asked; asked.IsZero() || sighting.entry.Ended != nil && sighting.entry.Ended.Before(asked) {
		*asked = lo.FromPtrOr(sighting.entry.Ended, sighting.seen)
	}
	if membership.SetOf(obj) == "" {
		return sighting, standing.outcome != "" || before != nil && standingOf(before).outcome != ""
	}
	// Members are counted, so only a change that was witnessed may count, and only once.
	sighting.member = obj.GetName()
	return sighting, before != nil && after != nil && (standing.detail != "" || sighting.undone || standing.outcome == Completed && standingOf(before).leader != standing.leader)
}

// standing is where an object's latest request stands. The outcome is empty if none stands and the last did not complete.
type standing struct {
	leader, to mapiv1.MachineAuthority
	outcome    Outcome
	detail     string
}

func standingOf(obj client.Object) standing {
	state := mapi.StateOf(obj)
	s := standing{leader: state.Authority, to: state.Requested}
	if s.leader == mapi.Migrating {
		s.leader = cmp.Or(state.Source, mapi.Other(state.Requested))
	}
	switch answer := mapi.CurrentHandover(obj); {
	case s.leader == "":
	case s.leader != s.to && answer != nil && (answer.Reason == mapi.ReasonRefused || answer.Reason == mapi.ReasonRolledBack):
		s.outcome, s.detail = Outcome(answer.Reason), mapi.HandoverMessage(answer)
	case s.leader != s.to:
		s.outcome = Pending
	case mapi.ConditionIs(obj, mapi.HandoverCondition, corev1.ConditionTrue):
		s.outcome = Completed
	}
	return s
}

// Add brings the record up to a sighting. One of a set, or of a Machine without one, can be added again to no effect.
func (r *Record) Add(s Sighting) {
	if s.member != "" {
		r.addMember(s)
		return
	}
	stands := s.entry.Outcome != "" && s.entry.Outcome != Completed
	if last := r.last(s, func(e Entry) bool { return !e.MembersOnly }); s.undone && last != nil && last.To == s.entry.To {
		last.Outcome, last.Ended = RolledBack, nil
	}
	open := r.last(s, func(e Entry) bool { return e.Ended == nil })
	switch {
	case open == nil:
	case s.leader == open.To:
		open.Outcome, open.Ended = open.arrival(), cmp.Or(s.entry.Ended, &s.seen)
	case s.gone:
		open.Outcome, open.Ended = Deleted, &s.seen
	case !stands:
		open.Outcome, open.Ended = Withdrawn, &s.seen
	default:
		if s.entry.Detail != "" {
			open.Outcome, open.Detail = s.entry.Outcome, s.entry.Detail
		}
		return
	}
	// A completion whose request was never recorded took place just before a crash, or under an earlier release.
	unrecorded := s.entry.Outcome == Completed && r.last(s, func(e Entry) bool { return e.To == s.entry.To && e.Ended.Equal(s.entry.Ended) }) == nil
	if unrecorded {
		s.entry.Outcome = s.entry.arrival()
	}
	if !s.gone && (stands || unrecorded) {
		r.Entries = append(r.Entries, s.entry)
	}
}

func (r *Record) addMember(s Sighting) {
	entry := r.last(s, func(Entry) bool { return true })
	if entry == nil || entry.To != s.entry.To || entry.Outcome == Retired || !entry.sameRun(s.entry.Asker) {
		r.Entries = append(r.Entries, s.entry)
		entry = &r.Entries[len(r.Entries)-1]
		entry.MembersOnly = true
	}
	if s.entry.Outcome == Completed {
		entry.Members++
		s.entry.Outcome = entry.arrival()
	} else if s.entry.Detail != "" {
		entry.Detail = lo.Ellipsis("member "+s.member+": "+s.entry.Detail, MaxText)
	}
	if s.undone {
		entry.Members = max(0, entry.Members-1)
	}
	if entry.MembersOnly {
		entry.Outcome, entry.Ended = s.entry.Outcome, &s.seen
	} else if s.undone && entry.Outcome == Completed {
		entry.Outcome = entry.arrival()
	}
}

// arrival is the outcome of a commit, until Review has counted the members.
func (e *Entry) arrival() Outcome {
	return lo.Ternary(e.Whole && e.Kind == "MachineSet", Partial, Completed)
}

// Review completes each set's last entry once no member is left behind. left counts those that a side does not run, and
// is false if the set is gone.
func (r *Record) Review(left func(set string, side mapiv1.MachineAuthority) (int, bool)) {
	seen := sets.New[string]()
	for i := range slices.Backward(r.Entries) {
		entry := &r.Entries[i]
		if entry.Outcome == Partial && !seen.Has(entry.Name) {
			if count, exists := left(entry.Name, entry.To); exists {
				entry.LeftBehind, entry.Outcome = count, lo.Ternary(count > 0, Partial, Completed)
			}
		}
		seen.Insert(entry.Name)
	}
}

// Retirement returns the entry for a mirror that has gone and left its authority.
func Retirement(mirror client.Object, now time.Time) Entry {
	seen := metav1.NewTime(now).Rfc3339Copy()
	entry := Entry{Kind: mapi.LeaseOwner(mirror).Kind, Name: mirror.GetName(), To: mapi.ClusterAPI, Asker: Asker{Asked: seen}, Outcome: Retired, Ended: &seen}
	if signed, valid := signatureOf(mirror); valid && signed.Retires {
		entry.Asker = signed.Asker
		entry.User, entry.Reason = lo.Ellipsis(entry.User, MaxText), lo.Ellipsis(entry.Reason, MaxText)
	}
	return entry
}

func (a Asker) sameRun(later Asker) bool {
	return a.User == later.User && a.Reason == later.Reason && a.Tool == later.Tool && later.Asked.Sub(a.Asked.Time).Abs() < sameRun
}

func (r *Record) last(s Sighting, matches func(Entry) bool) *Entry {
	return latest(r.Entries, func(e Entry) bool { return e.Kind == s.entry.Kind && e.Name == s.entry.Name && matches(e) })
}

func latest(entries []Entry, matches func(Entry) bool) *Entry {
	if _, i, found := lo.FindLastIndexOf(entries, matches); found {
		return &entries[i]
	}
	return nil
}
