package mirror

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// requested returns a fixture whose set has a request at generation 2, which sync has seen.
func requested(t *testing.T) *fixture {
	f := newFixture(t)
	set := f.mapi()
	mapi.Request(set, pair.CAPI)
	set.Generation = 2
	f.Expect(f.live.Update(f.ctx, set)).To(Succeed())
	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.mapi().ResourceVersion).To(Equal(set.ResourceVersion), "a request alone is not worth a write")
	return f
}

func TestGenerationOfARequestIsRecordedOnceItIsHeldUp(t *testing.T) {
	f := requested(t)
	set := f.mapi()
	mapi.SetHandover(set, mapi.ReasonWaiting, "not yet")
	f.Expect(f.live.Status().Update(f.ctx, set)).To(Succeed())
	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.mapi().Status.SynchronizedGeneration).To(BeEquivalentTo(2))
}

func TestGenerationOfAnEditIsRecordedThoughTheRequestHasNoAnswer(t *testing.T) {
	f := requested(t)
	set := f.mapi()
	set.Spec.Replicas, set.Generation = new(int32(2)), 3
	f.Expect(f.live.Update(f.ctx, set)).To(Succeed())
	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.mapi().Status.SynchronizedGeneration).To(BeEquivalentTo(3))
}
