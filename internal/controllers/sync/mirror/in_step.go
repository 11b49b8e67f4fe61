package mirror

import (
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// inStep remembers the Machines whose specs were last found in step. Most events change only a status, and converting
// and merging again for those would be most of sync's work.
type inStep struct{ digests sync.Map }

// holds reports whether nothing that Carry or Forward goes by has changed since remember.
func (s *inStep) holds(p *pair.Pair) bool {
	known, found := s.digests.Load(p.Name)
	return found && known == digestOf(p)
}

// remember is told the step that was decided. Only a pair in step gets as far as copying status without a cause to wait.
func (s *inStep) remember(p *pair.Pair, step plan.Step) {
	if now := digestOf(p); now != 0 && step.Name == stepCopyStatus && step.WaitingFor == "" {
		s.digests.Store(p.Name, now)
	} else {
		s.digests.Delete(p.Name)
	}
}

var seed = maphash.MakeSeed()

// digestOf is zero unless the pair is a set's member, at rest, with all its objects.
func digestOf(p *pair.Pair) uint64 {
	if p.Set == nil || !p.HasOwningSet() || p.Facts.Revision() == "" || p.Rejection != nil {
		return 0
	}
	objects := []client.Object{p.MAPI, p.CAPI, p.Infra, p.Set.MAPI, p.Set.CAPI}
	if !lo.EveryBy(objects, pair.Present) || p.State().HasRequest() {
		return 0
	}
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, obj := range objects {
		annotations := obj.GetAnnotations()
		if obj == p.Infra && p.Leader() == pair.CAPI {
			// What counts of an authority is what conversion takes: not the provider's notes, but the instance's state.
			annotations = lo.OmitByKeys(annotations, p.Facts.Provider().LastApplied)
			fmt.Fprintln(&hash, p.Facts.InstanceState(obj))
		}
		maphash.WriteComparable(&hash, struct {
			uid                 types.UID
			generation          int64
			labels, annotations uint64
		}{obj.GetUID(), obj.GetGeneration(), unordered(obj.GetLabels()), unordered(annotations)})
		for _, owner := range obj.GetOwnerReferences() {
			fmt.Fprintln(&hash, owner.APIVersion, owner.Kind, owner.Name, owner.UID, lo.FromPtr(owner.Controller), lo.FromPtr(owner.BlockOwnerDeletion))
		}
		fmt.Fprintln(&hash, obj.GetFinalizers())
	}
	fmt.Fprintln(&hash, p.Facts.Revision(), p.Leader(), p.WasSynchronized(), p.Set.Leader(), p.Set.WasSynchronized())
	return hash.Sum64()
}

func unordered(entries map[string]string) (sum uint64) {
	for key, value := range entries {
		sum += maphash.Comparable(seed, [2]string{key, value})
	}
	return sum
}
