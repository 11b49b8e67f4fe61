package history

import (
	"encoding/json"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

const rollVersion = 1

// RollMark is the value of the delete mark with which a roll picks a member.
const RollMark = "replaced by oc handover roll"

// The outcomes of a roll. One that has stopped may be resumed.
const (
	Rolling Outcome = "Rolling"
	Rolled  Outcome = "Rolled"
	Stopped Outcome = "Stopped"
)

// Roll is kept on a set from the start of a roll to its end.
type Roll struct {
	Version int `json:"version"`
	Asker
	// Machines are those to replace, and Every says that they were chosen whether out of date or not.
	Machines []string `json:"machines"`
	Every    bool     `json:"every,omitempty"`
	// Stopped is why the last run gave up.
	Stopped string `json:"stopped,omitempty"`
}

// RollOf returns the set's roll, or nil.
func RollOf(set metav1.Object) *Roll {
	roll := &Roll{}
	if set == nil || json.Unmarshal([]byte(set.GetAnnotations()[keys.RollAnnotation]), roll) != nil || roll.Version != rollVersion {
		return nil
	}
	return roll
}

// Store puts the roll on a set.
func (r Roll) Store(set metav1.Object) {
	r.Version, r.Stopped = rollVersion, lo.Ellipsis(r.Stopped, MaxText)
	text, _ := json.Marshal(r) // Strings and times always encode.
	keys.SetAnnotation(set, keys.RollAnnotation, string(text))
}

// PickedByRoll reports whether a Machine of either API has the RollMark.
func PickedByRoll(machine metav1.Object) bool {
	annotations := machine.GetAnnotations()
	return annotations[keys.MAPIDeleteMark] == RollMark || annotations[keys.CAPIDeleteMark] == RollMark
}

// AddRoll brings the record up to what a set has: a roll, or nil once that has ended.
func (r *Record) AddRoll(set string, side mapiv1.MachineAuthority, roll *Roll, now metav1.Time) {
	entry := r.lastRoll(set)
	if entry != nil && entry.Ended == nil && (roll == nil || !entry.Asked.Equal(&roll.Asked)) {
		entry.Ended, entry.Outcome = &now, lo.Ternary(roll == nil, Rolled, Stopped)
	}
	if roll == nil {
		return
	}
	if entry == nil || !entry.Asked.Equal(&roll.Asked) {
		r.Rolls = append(r.Rolls, Entry{Kind: "MachineSet", Name: set, To: side, Asker: roll.Asker, Outcome: Rolling})
		entry = &r.Rolls[len(r.Rolls)-1]
		entry.User, entry.Reason = lo.Ellipsis(entry.User, MaxText), lo.Ellipsis(entry.Reason, MaxText)
	}
	if roll.Stopped != "" && entry.Ended == nil {
		entry.Ended, entry.Outcome, entry.Detail = &now, Stopped, lo.Ellipsis(roll.Stopped, MaxText)
	}
}

// AddReplacement notes a member that a roll has replaced.
func (r *Record) AddReplacement(set string, removal Removal) {
	if r.Replaced = append(r.Replaced, removal); r.lastRoll(set) != nil {
		r.lastRoll(set).Members++
	}
}

func (r *Record) lastRoll(set string) *Entry {
	return latest(r.Rolls, func(e Entry) bool { return e.Name == set })
}
