// Package history records what happens in a cluster, and checks the product's five promises against the record.
//
// It imports none of the product's packages: it judges by what anyone can see on the objects.
package history

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Side is one of the two APIs, spelled as in authoritativeAPI.
type Side string

// The sides, the other objects that belong to a pair, and the authority between the sides.
const (
	MAPI      Side = "MachineAPI"
	CAPI      Side = "ClusterAPI"
	Infra     Side = "AWSMachine"
	Lease     Side = "Lease"
	Migrating Side = "Migrating"
)

// Other returns the opposite API.
func (s Side) Other() Side {
	if s == MAPI {
		return CAPI
	}
	return MAPI
}

// The kinds of pair.
const (
	Machine    = "Machine"
	MachineSet = "MachineSet"
)

// Key names a pair.
type Key struct{ Kind, Name string }

func (k Key) String() string { return k.Kind + " " + k.Name }

// Field is something that tests edit: Replicas, or the key of an annotation.
type Field string

// The fields. Machine API's prefix keeps the notes from also becoming annotations of a Node.
const (
	Replicas  Field = "spec.replicas"
	Note      Field = "machine.openshift.io/note"
	OtherNote Field = "machine.openshift.io/second-note"
	// Unconvertible is an annotation for the Node, on the Machine API side. Cluster API would take it as its own.
	Unconvertible Field = "cluster.x-k8s.io/unconvertible"
)

// A subject is a set with its members, or a Machine without a set. Its name is part of the name of all that belongs to it.
var subjectPattern = regexp.MustCompile(`subject\d{5}`)

// SubjectName returns the name of the nth subject.
func SubjectName(n int) string { return fmt.Sprintf("subject%05d", n) }

// SubjectIn returns the first subject that the text mentions, or "".
func SubjectIn(text string) string { return subjectPattern.FindString(text) }

// History is all that happened to one subject, oldest first. Revisions are etcd's, so they order all of it.
type History struct {
	Changes   []Object
	Events    []Event
	Instances []Instance
	// Writes are our controllers' requests, stored or not.
	Writes []Write

	// Ordered is how many Machines the subject was created with.
	Ordered   int
	Edits     []Edit
	Deletions []types.UID

	// RestingSince, if set, is when all writes should have ended.
	RestingSince time.Time
}

// Object is one stored version of an object, cut down to what the promises speak of.
type Object struct {
	Revision int64
	Time     time.Time
	Key      Key
	Side     Side
	UID      types.UID
	// Set is the set that controls a Machine.
	Set            string
	Deleting, Gone bool
	// Marked and PauseAsked are the marker and Cluster API's paused annotation.
	Marked, PauseAsked bool
	// Requested, Authority and Source are authoritativeAPI in the spec and in the status, and synchronizedAPI.
	Requested, Authority, Source   Side
	Paused, Synchronized, Handover Condition
	Phase                          string
	Fields                         map[Field]string
	// SynchronizedGeneration is on the Machine API object, and speaks of the authority's Generation.
	Generation, SynchronizedGeneration int64
	// Holder is a Lease's.
	Holder string
}

// Condition is empty if the object lacks it.
type Condition struct{ Status, Reason, Message string }

// True reports whether the condition holds.
func (c Condition) True() bool { return c.Status == "True" }

// Event is the creation or the repeat of an Event.
type Event struct {
	Revision              int64
	Time                  time.Time
	Key                   Key
	Type, Reason, Message string
}

// Instance is one that EC2 was asked to launch.
type Instance struct {
	ID, Machine string
	Terminated  bool
}

// Write is one request.
type Write struct {
	Time    time.Time
	Request string
}

// Edit is a user's change that the API server accepted. An empty value removes the field.
type Edit struct {
	Revision int64
	Key      Key
	Side     Side
	Field    Field
	Value    string
}

func (e Edit) String() string {
	return fmt.Sprintf("the edit of %s to %q on the %s side at revision %d", e.Field, e.Value, e.Side, e.Revision)
}

// Pair is one name's objects as of a revision. Those that do not exist are nil.
type Pair struct {
	Revision                 int64
	MAPI, CAPI, Infra, Lease *Object
}

func (p *Pair) slot(side Side) **Object {
	switch side {
	case MAPI:
		return &p.MAPI
	case CAPI:
		return &p.CAPI
	case Infra:
		return &p.Infra
	}
	return &p.Lease
}

// On returns the object on that side.
func (p Pair) On(side Side) *Object { return *p.slot(side) }

// Leader returns the authority, or the source while Migrating. It is empty if there is none.
func (p Pair) Leader() Side {
	switch {
	case p.MAPI != nil && p.MAPI.Authority == Migrating:
		return p.MAPI.Source
	case p.MAPI != nil:
		return cmp.Or(p.MAPI.Authority, p.MAPI.Requested)
	case p.CAPI != nil && !p.CAPI.Marked:
		return CAPI
	}
	return ""
}

// Value returns what a field holds on one side.
func (p Pair) Value(side Side, field Field) string {
	if o := p.On(side); o != nil {
		return o.Fields[field]
	}
	return ""
}

func (p Pair) hasRequest() bool { return p.MAPI != nil && p.MAPI.Requested != p.Leader() }

// timeline is a pair after each of its changes. It starts with the empty pair.
type timeline []Pair

func (t timeline) last() Pair { return t[len(t)-1] }

// wasEverOurs is false of an AWSMachine that never had a Machine or a marker. Cluster API creates one ahead of each
// Machine, and abandons it if the API server goes down in between.
func (t timeline) wasEverOurs() bool {
	return slices.ContainsFunc(t, func(p Pair) bool { return p.MAPI != nil || p.CAPI != nil || p.Infra != nil && p.Infra.Marked })
}

// around returns the pair as it was just before a revision, and its timeline from that revision on.
func (t timeline) around(revision int64) (before Pair, from timeline) {
	i := 1
	for i < len(t) && t[i].Revision < revision {
		i++
	}
	return t[i-1], t[i:]
}

func (h *History) timelines() map[Key]timeline {
	all := map[Key]timeline{}
	for i := range h.Changes {
		o := &h.Changes[i]
		if all[o.Key] == nil {
			all[o.Key] = timeline{{}}
		}
		next := all[o.Key].last()
		next.Revision, *next.slot(o.Side) = o.Revision, o
		if o.Gone {
			*next.slot(o.Side) = nil
		}
		all[o.Key] = append(all[o.Key], next)
	}
	return all
}

// Pairs returns the pairs that exist at the end.
func (h *History) Pairs() map[Key]Pair {
	pairs := map[Key]Pair{}
	for key, t := range h.timelines() {
		if p := t.last(); p.MAPI != nil || p.CAPI != nil || p.Infra != nil && t.wasEverOurs() || p.Lease != nil {
			pairs[key] = p
		}
	}
	return pairs
}
