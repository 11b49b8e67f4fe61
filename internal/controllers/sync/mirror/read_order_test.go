package mirror

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// The two APIs have separate watches, so the cache can show the scale before the request that came first.
func TestScaleAfterRequestStandsThoughTheCacheLacksTheRequest(t *testing.T) {
	f := newFixture(t)
	f.freezeCache(f.mapi())
	f.request(pair.CAPI)
	f.scale(pair.CAPI, 5)

	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.capi().Spec.Replicas).To(HaveValue(BeEquivalentTo(5)))
	f.Expect(f.lostEdits()).To(BeEmpty())
}

func TestCarryFromAStaleTargetDoesNotOverwriteItsEdit(t *testing.T) {
	f := newFixture(t)
	f.freezeCache(f.capi())
	f.request(pair.CAPI)
	f.scale(pair.MAPI, 2)
	f.scale(pair.CAPI, 5)

	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.capi().Spec.Replicas).To(HaveValue(BeEquivalentTo(5)))
	f.Expect(f.lostEdits()).To(ConsistOf(
		"EditConflict: Both sides changed spec.replicas: kept 5 from ClusterAPI, the target, and dropped 2 from MachineAPI"))
}

func TestWithdrawalUndoesTheMirrorsEdit(t *testing.T) {
	f := newFixture(t)
	f.request(pair.CAPI)
	f.scale(pair.CAPI, 5)
	f.Expect(f.sync()).To(Succeed())
	f.request(pair.MAPI)

	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.capi().Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
	f.Expect(f.lostEdits()).To(ConsistOf(ContainSubstring("EditUndone: Undid an edit to the ClusterAPI mirror: spec.replicas was 5 and is now 1")))
}

func TestEventComesBeforeTheUndo(t *testing.T) {
	f := newFixture(t)
	f.scale(pair.CAPI, 5)
	crash := errors.New("crash")
	f.beforePatch = func(obj client.Object, dryRun bool) error {
		if _, isSet := obj.(*clusterv1.MachineSet); isSet && !dryRun {
			return crash
		}
		return nil
	}
	f.Expect(f.sync()).To(MatchError(crash))
	f.Expect(f.lostEdits()).To(HaveLen(1))

	f.beforePatch = nil
	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.capi().Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
	f.Expect(f.lostEdits()).To(HaveLen(1), "the retry finds its Event by name")
}

func TestWebhookDefaultIsNoEdit(t *testing.T) {
	f := newFixture(t)
	addDefault := func(set *clusterv1.MachineSet) { set.Spec.Template.Spec.MinReadySeconds = new(int32(7)) }
	defaulted := f.capi()
	addDefault(defaulted)
	f.Expect(f.live.Update(f.ctx, defaulted)).To(Succeed())
	f.beforePatch = func(obj client.Object, _ bool) error {
		addDefault(obj.(*clusterv1.MachineSet))
		return nil
	}

	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.capi().ResourceVersion).To(Equal(defaulted.ResourceVersion))
	f.Expect(f.lostEdits()).To(BeEmpty())
}

func TestMarkerOfACopyIsVoid(t *testing.T) {
	f := newFixture(t)
	f.scale(pair.MAPI, 2)
	f.Expect(f.sync()).To(Succeed())
	f.Expect(safety.Marked(f.capi())).To(BeTrue())

	renamed, restored := f.capi(), f.capi()
	renamed.Name, restored.UID = "copy", "restored"
	f.Expect(safety.Marked(renamed)).To(BeFalse())
	f.Expect(safety.Marked(restored)).To(BeFalse())
}

func TestMarkerFormat(t *testing.T) {
	f := newFixture(t)
	f.Expect(f.capi().Annotations[keys.MarkerAnnotation]).To(MatchRegexp(`^\{"version":1,"name":"worker","authority":"set","base":"([\w-]{16})+"\}$`))

	// One from a later release still marks its object, but gives no base.
	set := f.capi()
	set.Annotations[keys.MarkerAnnotation] = `{"version":2,"name":"worker","authority":"set","base":{"new":"layout"}}`
	f.Expect(safety.Marked(set)).To(BeTrue())
	f.Expect((&pair.Pair{MAPI: f.mapi(), CAPI: set}).HasBase(pair.CAPI, set)).To(BeFalse())
}

// Without it, nothing would tell that the set had not been born under the side that its spec asks for.
func TestAMirrorThatWasNeverRewrittenWaitsForItsAuthorityAfterARestore(t *testing.T) {
	f := newFixture(t)
	f.request(pair.CAPI)
	set, mirror := f.mapi(), f.capi()
	f.Expect(safety.MarkedUID(mirror)).To(BeEmpty())
	lost := f.capi()
	lost.Finalizers = nil
	f.Expect(errors.Join(f.live.Update(f.ctx, lost), f.live.Delete(f.ctx, lost), f.live.Delete(f.ctx, set))).To(Succeed())

	mirror.ResourceVersion, mirror.OwnerReferences = "", nil
	role.Hold(mirror) // As the policy does.
	f.Expect(errors.Join(f.live.Create(f.ctx, mirror), f.sync())).To(Succeed())
	set.ResourceVersion, set.Status = "", mapiv1.MachineSetStatus{}
	f.Expect(errors.Join(f.live.Create(f.ctx, set), f.sync())).To(Succeed())
	f.Expect(mapi.StateOf(f.mapi()).Source).To(Equal(pair.MAPI))
	f.Expect(f.capi().Annotations).To(HaveKeyWithValue(clusterv1.PausedAnnotation, role.MirrorPause))
}
