package machine

import "time"

// A launch is in doubt while EC2 may have carried it out, and its instance is neither recorded nor listed.

const (
	doubtTopic     = "doubt"
	freshTopic     = "fresh"
	recoveredTopic = "recovered"
	// noteLifetime outlasts any doubt by far.
	noteLifetime = 24 * time.Hour
)

type doubt struct {
	generation int64
	latest     time.Time
}

func (p *pass) noteDoubt() {
	p.note(doubtTopic, doubt{p.machine.Generation, p.clock.Now()}, noteLifetime+p.launchTimeout)
}

// noteFresh records that no earlier process has left a launch in doubt: Provisioning is stored before any launch, and
// Failed after its refusal.
func (p *pass) noteFresh() { p.note(freshTopic, true, noteLifetime) }

// inherited reports whether an earlier process may have died between a launch and the write of its id.
func (p *pass) inherited() bool {
	_, fresh := recall[bool](p, freshTopic)
	return !fresh && p.machine.CreationTimestamp.Time.Before(p.started)
}

// doubtEnds returns the time from which a search by tags that finds nothing proves that there is no instance.
func (p *pass) doubtEnds() time.Time {
	if d, ok := recall[doubt](p, doubtTopic); ok {
		return d.latest.Add(p.launchTimeout)
	}
	if p.inherited() {
		return p.started.Add(p.launchTimeout)
	}
	return time.Time{}
}

// editedInDoubt reports whether the spec may differ from that of a launch in doubt.
func (p *pass) editedInDoubt() bool {
	if d, ok := recall[doubt](p, doubtTopic); ok {
		return d.generation != p.machine.Generation
	}
	return p.inherited() && p.machine.Generation > 1
}
