// Package history is the lasting record of handovers: its stored form, and how a sighting of an object changes it.
// migrate writes it and the plugin reads it.
package history

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

const (
	// ConfigMap is the record's name in Machine API's namespace. It has no owner, so it outlives every set.
	ConfigMap = "machine-handover-history"
	// MaxEntries and maxBytes bound the record. The oldest entries go first.
	MaxEntries = 1000
	maxBytes   = 400 << 10
	maxRolls   = 100

	dataKey       = "history.json"
	recordVersion = 1
)

// Outcome is how a request ended, or where it stands.
type Outcome string

// The outcomes. A request that was refused or rolled back may still stand.
const (
	Pending    Outcome = "Pending"
	Refused    Outcome = mapi.ReasonRefused
	RolledBack Outcome = mapi.ReasonRolledBack
	Completed  Outcome = mapi.ReasonCompleted
	Withdrawn  Outcome = "Withdrawn"
	Deleted    Outcome = "Deleted"
	// Partial is a set that has moved, while members that were to follow it have not.
	Partial Outcome = "Partial"
	// Retired is the removal of a pair's Machine API side.
	Retired Outcome = "Retired"
)

// Entry is one request for a set, or for a Machine without one. A set's members are only counted.
type Entry struct {
	Kind string                  `json:"kind"`
	Name string                  `json:"name"`
	To   mapiv1.MachineAuthority `json:"to"`
	Asker
	Outcome Outcome `json:"outcome"`
	// Ended is nil while the request stands.
	Ended *metav1.Time `json:"ended,omitempty"`
	// Detail is the cause of the last refusal or rollback, of the set or of a member.
	Detail string `json:"detail,omitempty"`
	// Members counts those that the same asker has had handed over.
	Members int `json:"members,omitempty"`
	// LeftBehind counts those that make it Partial.
	LeftBehind int `json:"leftBehind,omitempty"`
	// MembersOnly is set if the set itself was not part of the request.
	MembersOnly bool `json:"membersOnly,omitempty"`
}

// Record is all that is kept, oldest first.
type Record struct {
	Version int `json:"version"`
	// Batch names the write that stored this, so that one whose reply was lost is not made twice.
	Batch   string  `json:"batch,omitempty"`
	Entries []Entry `json:"entries"`
	// Losses are the members that were deleted although their set had not asked for fewer, and ScaledAway those that went
	// because it had. Once the set has grown again, nothing else tells them apart.
	Losses     []Removal `json:"losses,omitempty"`
	ScaledAway []Removal `json:"scaledAway,omitempty"`
	// Rolls count as Members those that they have Replaced.
	Rolls    []Entry   `json:"rolls,omitempty"`
	Replaced []Removal `json:"replaced,omitempty"`
}

// Removal is the deletion of a member.
type Removal struct {
	Machine string      `json:"machine"`
	At      metav1.Time `json:"at"`
}

// Fetch reads the record from the cluster. It is empty if there is none yet.
func Fetch(ctx context.Context, reader client.Reader, namespace string) (*Record, *corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ConfigMap}}
	if err := reader.Get(ctx, client.ObjectKeyFromObject(stored), stored); client.IgnoreNotFound(err) != nil {
		return nil, nil, fmt.Errorf("reading the history: %w", err)
	}
	record, err := Read(stored)
	return record, stored, err
}

// Read returns the record in a ConfigMap, which may be empty.
func Read(stored *corev1.ConfigMap) (*Record, error) {
	record := &Record{Version: recordVersion}
	text, exists := stored.Data[dataKey]
	if !exists {
		return record, nil
	}
	if err := json.Unmarshal([]byte(text), record); err != nil {
		return nil, fmt.Errorf("the ConfigMap %s cannot be read: %w. Restore it, or save and delete it to start anew", ConfigMap, err)
	}
	if record.Version != recordVersion {
		return nil, fmt.Errorf("the ConfigMap %s has version %d, and this release reads version %d: upgrade machine-handover", ConfigMap, record.Version, recordVersion)
	}
	return record, nil
}

// Write puts the record into a ConfigMap.
func (r *Record) Write(into *corev1.ConfigMap) {
	text, _ := json.Marshal(r) // Strings, numbers and times always encode.
	into.Data = lo.Assign(into.Data, map[string]string{dataKey: string(text)})
}

// Trim drops the oldest entries until the rest are within the bounds.
func (r *Record) Trim() {
	r.Losses = r.Losses[max(0, len(r.Losses)-MaxEntries):]
	r.ScaledAway = r.ScaledAway[max(0, len(r.ScaledAway)-MaxEntries):]
	r.Replaced = r.Replaced[max(0, len(r.Replaced)-MaxEntries):]
	r.Rolls = r.Rolls[max(0, len(r.Rolls)-maxRolls):]
	slices.SortStableFunc(r.Entries, func(a, b Entry) int { return a.Asked.Compare(b.Asked.Time) })
	room := maxBytes
	for i, entry := range slices.Backward(r.Entries) {
		text, _ := json.Marshal(entry)
		if room -= len(text) + 1; room < 0 || len(r.Entries)-i > MaxEntries {
			r.Entries = r.Entries[i+1:]
			return
		}
	}
}
