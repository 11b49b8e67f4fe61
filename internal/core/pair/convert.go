package pair

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/convert"
)

// BlockedError reports a source that cannot be converted.
type BlockedError struct{ Blockers convert.Findings }

func (e *BlockedError) Error() string { return e.Blockers.String() }

// MissingInfraError reports a Cluster API source whose AWSMachine or template does not exist.
type MissingInfraError struct{ Kind, Name string }

func (e *MissingInfraError) Error() string {
	return fmt.Sprintf("the %s %q that infrastructureRef names does not exist: create it, or name another", e.Kind, e.Name)
}

// Convert returns what the side should be, going by the other, which must exist. The result must not be modified.
func (p *Pair) Convert(into Side) (Converted, error) {
	converted, err := p.ConvertPartly(into)
	if blockers := converted.Findings.Blockers(); len(blockers) > 0 {
		return Converted{Findings: converted.Findings}, &BlockedError{blockers}
	}
	return converted, err
}

// ConvertForMirror is Convert for a side that need not take charge. A field that only Cluster API has blocks the way back,
// and nothing else: health checks and the autoscaler work on the Machine API mirror.
func (p *Pair) ConvertForMirror(into Side) (Converted, error) {
	converted, err := p.Convert(into)
	blocked, is := errors.AsType[*BlockedError](err)
	if is && into == MAPI && p.Leader() != MAPI && lo.EveryBy(blocked.Blockers, func(f convert.Finding) bool { return f.Code == convert.CodeNoCounterpart }) {
		return p.ConvertPartly(into)
	}
	return converted, err
}

// ConvertPartly is Convert without regard to blockers. What they name is missing from the result, which is not for storing.
func (p *Pair) ConvertPartly(into Side) (converted Converted, err error) {
	switch {
	case into == CAPI:
		converted = p.Kind.toCAPI(p.Facts.Converter, p.MAPI)
	case p.Infra == nil:
		return Converted{}, &MissingInfraError{InfraRef(p.CAPI).Kind, InfraRef(p.CAPI).Name}
	default:
		converted = p.withInheritedGaps(p.Kind.toMAPI(p.Facts.Converter, p.CAPI, p.Infra))
	}
	p.TooNew = p.TooNew || slices.ContainsFunc(converted.Findings.Blockers(), func(f convert.Finding) bool { return f.Code == convert.CodeNeedsNewerRelease })
	return converted, nil
}

// ConvertFrom converts objects that need not be the pair's own, from that side to the other.
func (p *Pair) ConvertFrom(side Side, obj, infra client.Object) Converted {
	if side == MAPI {
		return p.Kind.toCAPI(p.Facts.Converter, obj)
	}
	return p.Kind.toMAPI(p.Facts.Converter, obj, infra)
}

// withInheritedGaps lets an object return with the gaps that it had when it left. A value that Machine API cannot
// launch without is no reason to keep from it an object whose Machine API side lacks that value already.
func (p *Pair) withInheritedGaps(converted Converted) Converted {
	if p.MAPI == nil || len(converted.Findings.Blockers()) == 0 {
		return converted
	}
	there := p.Kind.toCAPI(p.Facts.Converter, p.MAPI)
	if len(there.Findings.Blockers()) > 0 {
		return converted
	}
	inherited := p.Kind.toMAPI(p.Facts.Converter, there.Object, there.Infra).Findings
	for i, finding := range converted.Findings {
		if finding.Code == convert.CodeMissingField && slices.Contains(inherited, finding) {
			converted.Findings[i].Severity = convert.Warning
		}
	}
	return converted
}
