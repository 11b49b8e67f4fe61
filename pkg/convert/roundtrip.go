package convert

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/machine-handover/machine-handover/pkg/convert/internal/jsonedit"
)

// direction is a pair of plain conversions: ones that neither read nor write DataAnnotation.
type direction[Source, Target any] struct {
	there func(*scope, *Source) *Target
	back  func(*scope, *Target) *Source
	// empty returns a Target to decode into.
	empty func(*scope) *Target
}

var (
	towardsCAPI = direction[mapiForm, capiForm]{(*scope).plainCAPI, (*scope).plainMAPI,
		func(s *scope) *capiForm { return &capiForm{Infra: s.platform.newInfra(s.isSet)} }}
	towardsMAPI = direction[capiForm, mapiForm]{(*scope).plainMAPI, (*scope).plainCAPI,
		func(*scope) *mapiForm { return &mapiForm{} }}
)

// converted is a form with the value of its DataAnnotation.
type converted[Form any] struct {
	form *Form
	data string
}

const dataPath = "metadata.annotations[" + DataAnnotation + "]"

// carry converts a form. It restores what the source's annotations remember of the target, then records what the
// target must remember of the source.
func carry[Source, Target any](s *scope, d direction[Source, Target], source *Source, annotations map[string]string) converted[Target] {
	target := d.there(s, source)
	if data, found := annotations[DataAnnotation]; found {
		target = d.restore(s, target, data)
	}
	if len(s.findings.Blockers()) > 0 {
		return converted[Target]{form: target}
	}
	data, err := difference(d.back(s.aside(), target), source)
	if err != nil {
		s.block(CodeInvalidProviderSpec, "spec", "it cannot be encoded: "+err.Error(), "correct the spec")
	}
	return converted[Target]{target, data}
}

func difference(base, want any) (string, error) {
	baseJSON, baseErr := json.Marshal(base)
	wantJSON, wantErr := json.Marshal(want)
	if err := errors.Join(baseErr, wantErr); err != nil {
		return "", err
	}
	edits, err := jsonedit.Diff(baseJSON, wantJSON)
	if err != nil || len(edits) == 0 {
		return "", err
	}
	return jsonedit.Encode(edits)
}

// restore applies those of the remembered edits that leave the meaning of the plain result as it is.
func (d direction[Source, Target]) restore(s *scope, plain *Target, data string) *Target {
	edits, err := jsonedit.Decode(data)
	if errors.Is(err, jsonedit.ErrNewerVersion) {
		s.block(CodeDataTooNew, dataPath, err.Error(), "upgrade machine-handover, or remove the annotation and lose what it holds")
		return plain
	} else if err != nil {
		s.warn(CodeDataUnreadable, dataPath, "it is ignored, because it cannot be read: "+err.Error(), "remove the annotation")
		return plain
	}

	base, err := json.Marshal(plain)
	if err != nil {
		return plain // carry reports it.
	}
	meaning, faults := d.meaning(s, plain)
	restored := plain
	jsonedit.Apply(base, edits, func(document []byte) bool {
		candidate := d.empty(s)
		if json.Unmarshal(document, candidate) != nil {
			return false
		}
		if itsMeaning, itsFaults := d.meaning(s, candidate); itsFaults > faults || !bytes.Equal(itsMeaning, meaning) {
			return false
		}
		restored = candidate
		return true
	})
	return restored
}

// meaning returns what is left of a form after a plain round trip, which is what both APIs can express, and the number
// of faults that stand in that trip's way.
func (d direction[Source, Target]) meaning(s *scope, form *Target) (meaning []byte, faults int) {
	aside := s.aside()
	source := d.back(aside, form)
	for _, blocker := range aside.findings.Blockers() {
		// A Secret that cannot be read just now is no reason to take its name out of the admin's spec.
		if blocker.Code != CodeCredentialsUnverified {
			faults++
		}
	}
	meaning, _ = json.Marshal(d.there(aside, source)) // Plain results are built from typed values, which always encode.
	return meaning, faults
}
