package mirror

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	if now := digestOf(p); now != (digest{}) && step.Name == stepCopyStatus && step.WaitingFor == "" {
		s.digests.Store(p.Name, now)
	} else {
		s.digests.Delete(p.Name)
	}
}

type digest [sha256.Size]byte

// digestOf is zero unless the pair is a set's member, at rest, with all its objects.
func digestOf(p *pair.Pair) digest {
	if p.Set == nil || !p.HasOwningSet() || p.Facts.Revision() == "" || p.Rejection != nil {
		return digest{}
	}
	objects := []client.Object{p.MAPI, p.CAPI, p.Infra, p.Set.MAPI, p.Set.CAPI}
	if !lo.EveryBy(objects, pair.Present) || p.State().HasRequest() {
		return digest{}
	}
	hash := sha256.New()
	for _, obj := range objects {
		// It holds only text, numbers and times.
		_ = json.NewEncoder(hash).Encode(metav1.ObjectMeta{
			UID: obj.GetUID(), Generation: obj.GetGeneration(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
			OwnerReferences: obj.GetOwnerReferences(), Finalizers: obj.GetFinalizers(),
		})
	}
	fmt.Fprintln(hash, p.Facts.Revision(), p.Facts.InstanceState(p.Infra), p.Leader(), p.WasSynchronized(), p.Set.Leader(), p.Set.WasSynchronized())
	return digest(hash.Sum(nil))
}
