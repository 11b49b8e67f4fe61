package history

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

var (
	set    = Key{MachineSet, SubjectName(1)}
	member = Key{Machine, SubjectName(1) + "-a"}

	yes, no = Condition{Status: "True"}, Condition{Status: "False"}
)

// story makes up a history. It starts with a set and its one member, settled under Machine API.
type story struct {
	History
	revision int64
}

func newStory() *story {
	s := &story{History: History{Ordered: 1, Instances: []Instance{{ID: "i-1", Machine: member.Name}}}}
	for _, key := range []Key{set, member} {
		s.change(key, MAPI, func(o *Object) { o.Requested, o.Authority, o.Paused, o.Synchronized = MAPI, MAPI, no, yes })
		s.change(key, CAPI, asMirror)
	}
	s.change(member, Infra, asMirror)
	return s
}

func asMirror(o *Object) { o.Marked, o.PauseAsked, o.Paused = true, o.Side != MAPI, yes }
func activate(o *Object) { o.Marked, o.PauseAsked = false, false }
func acting(o *Object)   { o.Paused = no }
func stopped(o *Object)  { o.Paused = yes }

func (s *story) change(key Key, side Side, change func(*Object)) {
	o := Object{Key: key, Side: side, UID: types.UID(fmt.Sprint(key, side)), Fields: map[Field]string{Replicas: "1"}}
	if key == member {
		o.Set, o.Phase, o.Fields = set.Name, "Running", map[Field]string{}
	}
	if current := s.Pairs()[key].On(side); current != nil {
		o = *current
		o.Fields = maps.Clone(o.Fields)
	}
	change(&o)
	s.revision++
	o.Revision = s.revision
	s.Changes = append(s.Changes, o)
}

func (s *story) write(side Side, field Field, value string) {
	s.change(set, side, func(o *Object) { o.Fields[field] = value })
}

func (s *story) edit(side Side, field Field, value string) {
	s.write(side, field, value)
	s.Edits = append(s.Edits, Edit{s.revision, set, side, field, value})
}

func (s *story) delete(key Key, side Side) {
	s.change(key, side, func(o *Object) { o.Gone, s.Deletions = true, append(s.Deletions, o.UID) })
}

func (s *story) event(reason, format string, args ...any) {
	s.revision++
	s.Events = append(s.Events, Event{Revision: s.revision, Key: set, Type: "Warning", Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (s *story) reportUndone(field Field, lost, kept string) {
	s.event("EditUndone", "Undid an edit: [%s] was %q and is now %q. Make it there", field, lost, kept)
}

func (s *story) reportConflict(kept, lost string) {
	s.event("EditConflict", "Both sides changed [%s]: kept %q from one, and dropped %q from the other", Note, kept, lost)
}

func (s *story) request(to Side) { s.change(set, MAPI, func(o *Object) { o.Requested = to }) }

func (s *story) setAuthority(authority, source Side) {
	s.change(set, MAPI, func(o *Object) { o.Authority, o.Source = authority, source })
}

func (s *story) handToCAPI() {
	s.request(CAPI)
	s.setAuthority(Migrating, MAPI)
	s.change(set, MAPI, stopped)
	s.setAuthority(CAPI, CAPI)
	s.change(set, MAPI, asMirror)
	s.change(set, CAPI, activate)
	s.change(set, CAPI, acting)
}

func (s *story) launchAnother(machine string) {
	s.Instances = append(s.Instances, Instance{ID: "i-2", Machine: machine})
}

type verdict struct {
	name string
	tell func(*story)
	// want is part of the complaint, or empty if the promise is kept.
	want string
}

func expect(t *testing.T, promise Promise, verdicts []verdict) {
	for _, v := range verdicts {
		t.Run(v.name, func(t *testing.T) {
			s := newStory()
			v.tell(s)
			switch err := s.Check(promise); {
			case v.want == "" && err != nil:
				t.Errorf("unexpected complaint: %v\n%s", err, s)
			case v.want != "" && (err == nil || !strings.Contains(err.Error(), v.want) || !strings.Contains(s.Check().Error(), v.want)):
				t.Errorf("got %v, want %q\n%s", err, v.want, s)
			}
		})
	}
}

func TestCleanHandoverKeepsEveryPromise(t *testing.T) {
	s := newStory()
	s.handToCAPI()
	if err := s.Check(); err != nil {
		t.Error(err)
	}
}

func TestOneSideActs(t *testing.T) {
	const both = "both sides of"
	expect(t, OneSideActs, []verdict{
		{"a mirror is unpaused for a moment", func(s *story) { s.change(set, CAPI, activate); s.change(set, CAPI, asMirror) }, both},
		{"a mirror's AWSMachine is unpaused", func(s *story) { s.change(member, Infra, activate) }, both},
		{"the target starts before Machine API has stopped", func(s *story) { s.setAuthority(CAPI, CAPI); s.change(set, CAPI, activate) }, both},
		{"the commit comes before Cluster API has stopped", func(s *story) {
			s.handToCAPI()
			s.change(set, CAPI, func(o *Object) { o.PauseAsked = true })
			s.setAuthority(MAPI, MAPI)
		}, both},
		{"a Machine launches twice", func(s *story) { s.launchAnother(member.Name) }, "launched both i-1 and i-2"},
		{"a set launches unasked", func(s *story) { s.launchAnother("b") }, "2 instances were launched, and 1 asked for"},
		{"a set is scaled up", func(s *story) { s.edit(MAPI, Replicas, "2"); s.launchAnother("b") }, ""},
		{"an undone scaling launches", func(s *story) { s.edit(CAPI, Replicas, "2"); s.launchAnother("b") }, "were launched"},
		{"scaling up terminates", func(s *story) { s.edit(MAPI, Replicas, "2"); s.Instances[0].Terminated = true }, "were terminated"},
		{"a deleted member is replaced", func(s *story) { s.delete(member, CAPI); s.Instances[0].Terminated = true; s.launchAnother("b") }, ""},
		{"deleting the authority terminates", func(s *story) { s.delete(set, MAPI); s.Instances[0].Terminated = true }, ""},
		{"deleting a mirror set terminates", func(s *story) { s.delete(set, CAPI); s.Instances[0].Terminated = true }, "were terminated"},
		{"a set is deleted as a mirror, and has authority back before it goes", func(s *story) {
			s.handToCAPI()
			s.change(set, CAPI, asMirror)
			s.change(set, MAPI, func(o *Object) { o.Deleting, s.Deletions = true, append(s.Deletions, o.UID) })
			s.setAuthority(MAPI, MAPI)
			s.Instances[0].Terminated = true
		}, ""},
	})
}

func TestNoSilentLoss(t *testing.T) {
	const silent, unjust = "no Event says so", "had to be kept"
	undo := func(s *story, side Side) { s.reportUndone(Note, "a", ""); s.write(side, Note, "") }
	conflict := func(s *story) { s.request(CAPI); s.edit(MAPI, Note, "a"); s.edit(CAPI, Note, "b") }
	expect(t, NoSilentLoss, []verdict{
		{"an edit stands", func(s *story) { s.edit(MAPI, Note, "a") }, ""},
		{"a user overwrites an edit", func(s *story) { s.edit(MAPI, Note, "a"); s.edit(MAPI, Note, "b") }, ""},
		{"an edit vanishes", func(s *story) { s.edit(CAPI, Note, "a"); s.write(CAPI, Note, "") }, silent},
		{"a blocker keeps a mirror's edit where it is", func(s *story) { s.edit(MAPI, Unconvertible, "b"); s.edit(CAPI, Note, "a") }, ""},
		{"an edit vanishes under a blocker", func(s *story) { s.edit(MAPI, Unconvertible, "b"); s.edit(CAPI, Note, "a"); s.write(CAPI, Note, "") }, silent},
		{"a later edit hides the loss", func(s *story) { s.edit(MAPI, Note, "a"); s.write(MAPI, Note, ""); s.edit(MAPI, Note, "b") }, silent},
		{"a mirror's edit is undone and reported", func(s *story) { s.edit(CAPI, Note, "a"); undo(s, CAPI) }, ""},
		{"the Event is older than the edit", func(s *story) { undo(s, CAPI); s.edit(CAPI, Note, "a") }, silent},
		{"the Event names another field", func(s *story) { s.edit(CAPI, Note, "a"); s.reportUndone(OtherNote, "a", "") }, silent},
		{"the Event says that it was kept", func(s *story) { s.edit(CAPI, Note, "a"); s.reportUndone(Note, "b", "a") }, silent},
		{"an authority's edit is undone", func(s *story) { s.edit(MAPI, Note, "a"); undo(s, MAPI) }, unjust},
		{"a target's edit is undone", func(s *story) { s.request(CAPI); s.edit(CAPI, Note, "a"); undo(s, CAPI); s.handToCAPI() }, unjust},
		{"it is undone after a withdrawal", func(s *story) { s.request(CAPI); s.edit(CAPI, Note, "a"); s.request(MAPI); undo(s, CAPI) }, ""},
		{"the target wins a conflict", func(s *story) { conflict(s); s.reportConflict("b", "a"); s.handToCAPI() }, ""},
		{"it wins against a sealed source", func(s *story) {
			s.request(CAPI)
			s.setAuthority(CAPI, "")
			s.change(set, MAPI, asMirror)
			conflict(s)
			s.reportConflict("b", "a")
		}, ""},
		{"a mirror's edit is called a conflict", func(s *story) { s.request(CAPI); s.handToCAPI(); conflict(s); s.reportConflict("b", "a") }, "never was"},
		{"it wins in silence", func(s *story) { conflict(s); s.handToCAPI() }, silent},
		{"the source wins", func(s *story) { conflict(s); s.reportConflict("a", "b"); s.write(CAPI, Note, "a"); s.handToCAPI() }, "should have won"},
	})
}

func TestHandoversEnd(t *testing.T) {
	writeAt := func(offset time.Duration) func(*story) {
		return func(s *story) {
			s.RestingSince = time.Now()
			s.Writes = []Write{{s.RestingSince.Add(offset), "sync: PATCH"}}
		}
	}
	expect(t, HandoversEnd, []verdict{
		{"it stays Migrating", func(s *story) { s.setAuthority(Migrating, MAPI) }, `its authority is "Migrating"`},
		{"a request is ignored", func(s *story) { s.request(CAPI) }, "its request stands"},
		{"the target stays marked", func(s *story) { s.handToCAPI(); s.change(set, CAPI, asMirror) }, "marked=true"},
		{"the target stays paused", func(s *story) { s.handToCAPI(); s.change(set, CAPI, stopped) }, `Paused="True"`},
		{"the Lease stays held", func(s *story) { s.change(set, Lease, func(o *Object) { o.Holder = "migrate" }) }, "Lease is held"},
		{"the mirror stays behind", func(s *story) { s.edit(MAPI, Note, "a") }, "its sides differ"},
		{"it never says Synchronized", func(s *story) { s.change(set, MAPI, func(o *Object) { o.Synchronized = no }) }, "not Synchronized"},
		{"it says so of an old generation", func(s *story) { s.change(set, MAPI, func(o *Object) { o.Generation++ }) }, "not Synchronized"},
		{"a mirror is not rebuilt", func(s *story) { s.delete(set, CAPI) }, "side is missing"},
		{"a mirror outlives its authority", func(s *story) { s.delete(set, MAPI) }, "no authority"},
		{"an AWSMachine outlives its Machine", func(s *story) {
			s.change(member, Infra, activate)
			s.delete(member, MAPI)
			s.delete(member, CAPI)
		}, "no authority"},
		{"a mirror AWSMachine is left alone", func(s *story) { s.change(Key{Machine, "b"}, Infra, asMirror) }, "no authority"},
		{"Cluster API abandons an AWSMachine of its own", func(s *story) { s.change(Key{Machine, "b"}, Infra, activate) }, ""},
		{"that AWSMachine has an instance", func(s *story) { s.change(Key{Machine, "b"}, Infra, activate); s.launchAnother("b") }, "has outlived"},
		{"an instance leaks", func(s *story) { s.launchAnother("b") }, "has outlived"},
		{"a write comes before the rest", writeAt(-time.Second), ""},
		{"a write comes at rest", writeAt(time.Second), "a write at rest"},
	})
}

func TestMachineAPIWorks(t *testing.T) {
	expect(t, MachineAPIWorks, []verdict{
		{"there is no mirror", func(s *story) { s.delete(set, CAPI); s.delete(member, CAPI) }, ""},
		{"a Machine does not launch", func(s *story) { s.Instances = nil }, "has no instance"},
		{"it does not join", func(s *story) { s.change(member, MAPI, func(o *Object) { o.Phase = "Provisioned" }) }, "Provisioned"},
		{"it does not go", func(s *story) { s.change(member, MAPI, func(o *Object) { o.Deleting = true }) }, "has not gone away"},
		{"a set does not scale", func(s *story) { s.edit(MAPI, Replicas, "2") }, "1 members for 2 replicas"},
		{"it stays paused", func(s *story) { s.setAuthority(Migrating, MAPI); s.change(set, MAPI, stopped) }, "is paused"},
	})
}

func TestNothingDropped(t *testing.T) {
	refuse := func(message string) func(*story) {
		return func(s *story) {
			s.edit(MAPI, Unconvertible, "a")
			s.request(CAPI)
			s.change(set, MAPI, func(o *Object) {
				o.Synchronized, o.Handover = Condition{"False", "", string(Unconvertible)}, Condition{"False", "Refused", message}
			})
		}
	}
	expect(t, NothingDropped, []verdict{
		{"a blocker is refused by name", refuse("remove " + string(Unconvertible)), ""},
		{"the refusal names nothing", refuse("no"), "not refused with the field's name"},
		{"a blocker goes unreported", func(s *story) { s.edit(MAPI, Unconvertible, "a") }, "does not name the field"},
		{"a blocker is dropped", func(s *story) { s.edit(MAPI, Unconvertible, "a"); s.handToCAPI() }, "was handed over"},
	})
}
