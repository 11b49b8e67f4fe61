package pair

import (
	"slices"
	"sync"

	"k8s.io/utils/lru"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// keptPasses covers the pairs that migrate has in hand at once. A whole fleet's would double a process's memory.
const keptPasses = 32

// RecentPasses hands a pair's memos on to its next pass, since a handover takes several in quick succession. Its zero
// value is ready to use.
type RecentPasses struct {
	once   sync.Once
	passes *lru.Cache
}

// passKey has the revision of the facts, so that a memo is lost with any change to them.
type passKey struct {
	kind           Kind
	name, revision string
}

type pass struct {
	conversions []remembered[Converted]
	flattened   []remembered[merge.Fields]
}

func (r *RecentPasses) cache() *lru.Cache {
	r.once.Do(func() { r.passes = lru.New(keptPasses) })
	return r.passes
}

// Keep is called when a pass ends.
func (r *RecentPasses) Keep(p *Pair) {
	// Whether a missing field blocks depends on the other side too.
	conversions := slices.DeleteFunc(slices.Clone(p.conversions.used), func(known remembered[Converted]) bool {
		return slices.ContainsFunc(known.result.Findings, func(f convert.Finding) bool { return f.Code == convert.CodeMissingField })
	})
	if revision := p.Facts.Revision(); revision != "" && len(conversions) > 0 {
		r.cache().Add(passKey{p.Kind, p.Name, revision}, pass{conversions, p.flattened.used})
	}
}

// Recall is called on a pair that has just been observed.
func (r *RecentPasses) Recall(p *Pair) {
	if last, found := r.cache().Get(passKey{p.Kind, p.Name, p.Facts.Revision()}); found {
		p.conversions.earlier, p.flattened.earlier = last.(pass).conversions, last.(pass).flattened
	}
}
