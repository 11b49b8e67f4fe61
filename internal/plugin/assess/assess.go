// Package assess says whether sets and Machines can be handed over. It has no rules of its own: the findings are
// pkg/convert's, and the obstacles are those that migrate would report.
package assess

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// Codes of the findings that do not come from conversion.
const (
	CodeRefused      convert.Code = "HandoverRefused"
	CodeWaiting      convert.Code = "HandoverWaits"
	CodeNoMirror     convert.Code = "NoMirror"
	CodeMissingInfra convert.Code = "MissingInfrastructure"
	CodeControlPlane convert.Code = "ControlPlaneMachine"
)

// Subject is a group, and where it is to go.
type Subject struct {
	*fleet.Group
	Target pair.Side
	// SetOnly leaves a set's members where they are.
	SetOnly bool
	// Unretire judges what has no Machine API side as if it were given one.
	Unretire bool
	// UnderStock is set before a takeover, when nothing waits for our controllers yet.
	UnderStock bool
	// Unfit is what stands against Cluster API as a target, whatever the group.
	Unfit *handover.Obstacle
	// Source is where the group was read from, if that was a file.
	Source *manifest.Location
	// Findings are about the manifest itself. If it could not be read, the group has no objects.
	Findings convert.Findings
	// Autoscaler and HealthChecks name those beside the manifest, or for check those in the cluster.
	Autoscaler   string
	HealthChecks []string
	// GitOpsMayWrite is set if the account of the tool that applies it is known to have the rights for Cluster API.
	GitOpsMayWrite bool
	// HasRouters is set if the routers are known to run on its Nodes.
	HasRouters bool
}

// Verdict sums up a group's findings.
type Verdict string

// The verdicts.
const (
	Ready             Verdict = "Ready"
	ReadyWithWarnings Verdict = "ReadyWithWarnings"
	Blocked           Verdict = "Blocked"
	// Done means that the target is in charge of the whole group already.
	Done Verdict = "Done"
)

// Result is the assessment of one group.
type Result struct {
	Kind     pair.Kind          `json:"kind"`
	Name     string             `json:"name"`
	Source   *manifest.Location `json:"source,omitempty"`
	To       pair.Side          `json:"to"`
	Machines int                `json:"machines"`
	Verdict  Verdict            `json:"verdict"`
	Findings []Finding          `json:"findings"`
	// Dependents and NodeChanges are only in check's results.
	Dependents  []Dependent  `json:"dependents,omitempty"`
	NodeChanges *NodeChanges `json:"nodeChanges,omitempty"`

	risks []risk
}

// Finding is about the set or Machine itself, or else about the members that it lists.
type Finding struct {
	convert.Finding
	Members []string `json:"members,omitempty"`
}

// Assess judges one subject.
func Assess(s Subject) Result {
	result := Summarize(s, s.Findings)
	switch {
	case !s.Exists():
	case !slices.ContainsFunc(s.Moving(), s.needsMove):
		result.Verdict = Done
	default:
		result.examine(s)
		result.conclude()
	}
	return result
}

// Summarize returns the result for a subject with just these findings.
func Summarize(s Subject, findings convert.Findings) Result {
	return Result{Kind: s.Root.Kind, Name: s.Root.Name, Source: s.Source, To: s.Target, Machines: len(s.Machines())}.With(findings)
}

// With returns the result with just these findings, and their verdict.
func (r Result) With(findings convert.Findings) Result {
	r.Findings = []Finding{}
	r.add(findings, "")
	r.conclude()
	return r
}

func (r *Result) conclude() {
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return rank(a) - rank(b) })
	switch {
	case len(r.Findings) == 0:
		r.Verdict = Ready
	case r.Findings[0].Severity == convert.Blocker:
		r.Verdict = Blocked
	default:
		r.Verdict = ReadyWithWarnings
	}
}

func (r Result) willMove() bool { return r.Verdict == Ready || r.Verdict == ReadyWithWarnings }

func rank(f Finding) int { return lo.Ternary(f.Severity == convert.Blocker, 0, 1) }

// Moving returns the pairs that are to end up under the target, the set first.
func (s Subject) Moving() []*pair.Pair {
	if s.SetOnly {
		return s.Pairs()[:1]
	}
	return slices.DeleteFunc(s.Pairs(), func(p *pair.Pair) bool { return p != s.Root && fleet.Leaving(p) })
}

// In a file, status and spec.authoritativeAPI only tell of the cluster that it was once exported from.
func (s Subject) needsMove(p *pair.Pair) bool {
	return s.Source != nil || fleet.InCharge(p) != s.Target
}

func (r *Result) examine(s Subject) {
	if s.Source == nil && s.Root.MAPI == nil && s.Target == pair.MAPI && !s.Unretire {
		r.add(convert.Findings{{
			Severity: convert.Blocker, Code: CodeNoMirror, Message: "it exists in Cluster API only, so there is nothing to hand it to",
			WayOut: "pass --unretire to migrate, or create its Machine API side: oc handover mirror " + s.Name(),
		}}, "")
		return
	}
	if s.needsMove(s.Root) {
		r.add(s.judge(s.Root), "")
	}
	for _, member := range s.Moving()[1:] {
		if s.needsMove(member) {
			r.add(s.judge(s.afterTheSet(member)), member.Name)
		}
	}
}

// afterTheSet returns a member as migrate will find it: its set moves first, and Cluster API then applies the set's
// template to it.
func (s Subject) afterTheSet(member *pair.Pair) *pair.Pair {
	if s.Target != pair.CAPI || !s.needsMove(s.Root) {
		return member
	}
	set, err := s.Root.Convert(pair.CAPI)
	if err != nil {
		return member
	}
	later := *member
	later.Set = &pair.Pair{Kind: pair.MachineSet, Name: s.Root.Name, Facts: s.Root.Facts, CAPI: set.Object}
	return &later
}

func (s Subject) judge(p *pair.Pair) convert.Findings {
	converted, findings := Convert(p, s.Target)
	if len(findings.Blockers()) > 0 {
		return findings
	}
	if p.MAPI == nil {
		p = new(*p)
		p.MAPI = converted.Object // Check needs the mirror that sync would make.
	}
	obstacle := handover.Check(p, s.Target)
	if s.Unfit != nil && (obstacle == nil || obstacle.Mirroring || obstacle.Reason == mapi.ReasonWaiting && s.Unfit.Reason == mapi.ReasonRefused) {
		obstacle = s.Unfit
	}
	switch {
	case obstacle == nil, obstacle.Mirroring:
	case obstacle.Reason == mapi.ReasonRefused:
		findings = append(findings, fromObstacle(convert.Blocker, CodeRefused, obstacle))
	case s.Source == nil && !s.UnderStock:
		findings = append(findings, fromObstacle(convert.Warning, CodeWaiting, obstacle))
	}
	return findings
}

func fromObstacle(severity convert.Severity, code convert.Code, obstacle *handover.Obstacle) convert.Finding {
	return convert.Finding{Severity: severity, Code: code, Message: obstacle.Message}
}

// Convert returns the pair's form in the target API, which is usable only if no finding is a blocker.
func Convert(p *pair.Pair, target pair.Side) (pair.Converted, convert.Findings) {
	if p.IsControlPlane() && target == pair.CAPI {
		return pair.Converted{}, convert.Findings{{
			Severity: convert.Blocker, Code: CodeControlPlane, Message: "control-plane Machines stay under Machine API", WayOut: "leave this one out",
		}}
	}
	if p.On(mapi.Other(target)) == nil {
		return pair.Converted{}, convert.Findings{{
			Severity: convert.Blocker, Code: CodeNoMirror, Message: fmt.Sprintf("there is no %s %s to convert", mapi.Other(target), p.Kind),
			WayOut: "see its Synchronized condition, and check that sync is running",
		}}
	}
	converted, err := p.Convert(target)
	if _, missing := errors.AsType[*pair.MissingInfraError](err); missing {
		path := "spec.infrastructureRef"
		if p.Kind == pair.MachineSet {
			path = "spec.template." + path
		}
		return converted, convert.Findings{{Severity: convert.Blocker, Code: CodeMissingInfra, Path: path, Message: err.Error()}}
	}
	return converted, slices.Clone(converted.Findings)
}

// add says each thing once: not for a member if it was said of the set's template, and once for all members.
func (r *Result) add(findings convert.Findings, member string) {
	for _, finding := range findings {
		i := slices.IndexFunc(r.Findings, func(f Finding) bool {
			return f.Code == finding.Code && f.Message == finding.Message && strings.TrimPrefix(f.Path, "spec.template.") == finding.Path
		})
		switch {
		case member == "":
			r.Findings = append(r.Findings, Finding{Finding: finding})
		case i < 0:
			r.Findings = append(r.Findings, Finding{finding, []string{member}})
		case len(r.Findings[i].Members) > 0:
			r.Findings[i].Members = append(r.Findings[i].Members, member)
		}
	}
}
