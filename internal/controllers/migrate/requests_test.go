package migrate

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// requested returns a set under Machine API that asks for Cluster API.
func requested() *pair.Pair {
	set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "worker", Generation: 1}}
	mapi.InitAuthority(set)
	mapi.Request(set, pair.CAPI)
	return &pair.Pair{Kind: pair.MachineSet, Name: set.Name, MAPI: set}
}

func TestBackoffDoublesToItsLimitAndEndsWithAnEdit(t *testing.T) {
	g, p, now := NewWithT(t), requested(), time.Now()
	var r request
	var waits []time.Duration
	for range 10 {
		r.backOff(p, now)
		waits = append(waits, r.retry.left(p, now))
	}
	g.Expect(waits[:3]).To(HaveExactElements(2*time.Second, 4*time.Second, 8*time.Second))
	g.Expect(waits[9]).To(Equal(5 * time.Minute))
	p.MAPI.SetGeneration(2)
	g.Expect(r.retry.left(p, now)).To(BeZero())
}

func TestASuccessorInheritsTheDeadlineButNotThePause(t *testing.T) {
	g, p := NewWithT(t), requested()
	mapi.SetAuthority(p.MAPI, mapi.Migrating, pair.MAPI)
	mapi.SetHandover(p.MAPI, mapi.ReasonInProgress, "")
	announced := mapi.Condition(p.MAPI, mapi.HandoverCondition).LastTransitionTime.Time
	var first, second request
	first.observe(p, announced.Add(time.Minute))
	second.observe(p, announced.Add(time.Hour))
	g.Expect([]time.Time{first.announced, second.announced}).To(HaveEach(Equal(announced)))
	g.Expect(first.pause).NotTo(Equal(second.pause))
}

func TestAWithdrawnRequestIsForgotten(t *testing.T) {
	g, p, all := NewWithT(t), requested(), newRequests(clocktesting.NewFakeClock(time.Now()))
	all.put(p, &request{})
	g.Expect(all.standing(pair.MachineSet, "")).To(ConsistOf("worker"), "a Machine without a set may concern any")
	g.Expect(all.standing(pair.MachineSet, "other")).To(BeEmpty())
	mapi.Request(p.MAPI, pair.MAPI)
	all.put(p, &request{})
	g.Expect(all.standing(pair.MachineSet, "worker")).To(BeEmpty())
}

func TestAFailedTrialIsNotRepeatedUntilItIsDueOrThePairIsEdited(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	var trial failedTrial
	recalls := func(p *pair.Pair, after time.Duration) bool {
		trial.recall(p, now.Add(after))
		return p.Rejection != nil
	}
	var waits []time.Duration
	for range 5 {
		p := requested()
		p.Rejection = apierrors.NewInternalError(errors.New("failed calling webhook"))
		waits = append(waits, trial.note(p, now)/time.Second)
	}
	g.Expect(waits).To(Equal([]time.Duration{5, 10, 20, 30, 30}))

	answered, edited := requested(), requested()
	mapi.SetHandover(answered.MAPI, mapi.ReasonWaiting, "")
	edited.MAPI.SetLabels(map[string]string{"a": "b"})
	g.Expect(recalls(answered, 29*time.Second)).To(BeTrue())
	g.Expect(trial.note(answered, now.Add(29*time.Second))).To(Equal(time.Second))
	g.Expect(recalls(edited, 0)).To(BeFalse())
	g.Expect(recalls(requested(), 30*time.Second)).To(BeFalse())
}

func TestAQueuedRequestSaysSoAfterAWhileOrOverAnOldAnswer(t *testing.T) {
	g, clock, p := NewWithT(t), clocktesting.NewFakeClock(time.Now()), requested()
	s := &decider{reconciler: &reconciler{requests: newRequests(clock), slots: newSlots(3, clock, nil)}, request: &request{}}
	g.Expect(s.awaitSlot(p).Writes).To(BeEmpty())
	g.Expect(s.again).To(Equal(queueGrace))

	refused := requested()
	mapi.SetHandover(refused.MAPI, mapi.ReasonRefused, "no longer true")
	g.Expect(s.awaitSlot(refused).Writes).To(HaveLen(1))

	clock.Step(queueGrace)
	p.MAPI = s.awaitSlot(p).Writes[0].After
	g.Expect(mapi.CurrentHandover(p.MAPI)).To(And(HaveField("Reason", mapi.ReasonWaiting), HaveField("Message", ContainSubstring("3 MachineSets at once"))))
	g.Expect(s.awaitSlot(p).Writes).To(BeEmpty())
	g.Expect(s.again).To(BeZero(), "only a free slot wakes it")
}
