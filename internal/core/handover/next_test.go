package handover_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// walk applies planned writes to a pair in memory, to pin the order of the steps.
type walk struct {
	*WithT
	*pair.Pair
	attempt handover.Attempt
	// failing has the errors of steps, by their name and side.
	failing map[string]error
}

// newWalk returns an empty set under Machine API, mirrored.
func newWalk(t *testing.T) *walk {
	labels := map[string]string{mapiv1.MachineClusterIDLabel: "test"}
	set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: "mapi", Name: "worker", UID: "mapi", Generation: 9}}
	set.Spec.Replicas, set.Spec.Selector.MatchLabels, set.Spec.Template.Labels = new(int32(0)), labels, labels
	set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(`{"ami":{"id":"ami-1"},"instanceType":"m6i.large",
		"subnet":{"id":"subnet-1"},"securityGroups":[{"id":"sg-1"}],"userDataSecret":{"name":"worker-user-data"}}`)}
	mapi.InitAuthority(set)
	mapi.SetSynchronizedGeneration(set, 9)

	w := &walk{WithT: NewWithT(t), attempt: handover.Attempt{Pause: safety.NewAttemptPause()}}
	w.Pair = &pair.Pair{Kind: pair.MachineSet, Name: set.Name, MAPI: set, Facts: &cluster.Facts{
		Platform: aws.Platform{}, Name: "test", Anchored: true,
		Cluster:   &clusterv1.Cluster{Status: clusterv1.ClusterStatus{Conditions: []metav1.Condition{{Type: clusterv1.ClusterRemoteConnectionProbeCondition, Status: metav1.ConditionTrue}}}},
		Converter: convert.New(convert.Cluster{Name: "test", MAPINamespace: "mapi", CAPINamespace: "capi"}, convert.AWS{Status: &configv1.AWSPlatformStatus{Region: "eu-west-1"}}),
	}}
	create, err := plan.Carry(w.Pair, pair.CAPI, false)
	w.Expect(err).NotTo(HaveOccurred())
	w.apply(create)
	w.edit(pair.CAPI, func(obj client.Object) { obj.SetUID("capi"); obj.SetGeneration(2) })
	w.acknowledge(pair.CAPI)
	return w
}

func (w *walk) store(obj client.Object) {
	switch obj.(type) {
	case *mapiv1.MachineSet:
		w.MAPI = obj
	case *clusterv1.MachineSet:
		w.CAPI = obj
	case *awsv1.AWSMachineTemplate:
		w.Infra = obj
	}
}

func (w *walk) apply(step plan.Step) {
	for _, write := range step.Writes {
		w.store(write.After)
	}
}

func (w *walk) edit(side pair.Side, change func(client.Object)) {
	obj := pair.Copy(w.On(side))
	change(obj)
	w.store(obj)
}

func (w *walk) request(side pair.Side) {
	w.edit(pair.MAPI, func(obj client.Object) {
		mapi.Request(obj, side)
		if side == pair.MAPI {
			mapi.SetCondition(obj, mapiv1.Condition{Type: mapi.ReadyToLeadCondition, Status: corev1.ConditionTrue})
		}
	})
}

func (w *walk) acknowledge(side pair.Side) {
	w.edit(side, func(obj client.Object) {
		if set, isCAPI := obj.(*clusterv1.MachineSet); isCAPI {
			set.Status.Conditions = []metav1.Condition{{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue}}
		} else {
			mapi.SetCondition(obj, mapiv1.Condition{Type: mapi.PausedCondition, Status: corev1.ConditionTrue})
			mapi.SetCondition(obj, mapiv1.Condition{Type: mapi.AdoptableCondition, Status: corev1.ConditionTrue})
		}
	})
}

// steps performs at most that many steps, and returns their names.
func (w *walk) steps(limit int) []string {
	var names []string
	for range limit {
		step, err := handover.Next(w.Pair, w.attempt)
		w.Expect(err).NotTo(HaveOccurred())
		if len(step.Writes) == 0 {
			break
		}
		if failure := w.failing[step.Name+" "+string(step.Side)]; failure != nil && w.Failed[step.Name] != nil {
			break
		} else if failure != nil {
			w.Failed = lo.Assign(w.Failed, map[string]error{step.Name: failure})
			continue
		}
		w.Failed = nil
		w.apply(step)
		if safety.PauseAcknowledged(w.MAPI) {
			w.acknowledge(pair.MAPI) // Each Announce asks mapi-machine to vouch again.
		}
		names = append(names, step.Name)
	}
	return names
}

const all = 20

func (w *walk) handOverToCAPI() {
	w.request(pair.CAPI)
	w.acknowledge(pair.MAPI)
	w.Expect(w.steps(all)).To(HaveExactElements("Announce", "Pause", "Commit", "Seal", "Activate"))
	w.resume()
}

// resume is Cluster API taking note that it is no longer paused.
func (w *walk) resume() {
	w.edit(pair.CAPI, func(obj client.Object) { obj.(*clusterv1.MachineSet).Status.Conditions = nil })
}

func (w *walk) expectSettledUnder(authority pair.Side) {
	w.Expect(w.State().Authority).To(Equal(authority))
	w.Expect(safety.Marked(w.On(authority))).To(BeFalse())
	w.Expect(safety.Marked(w.On(mapi.Other(authority)))).To(BeTrue())
	_, paused := safety.Pause(w.CAPI)
	w.Expect(paused).To(Equal(authority == pair.MAPI))
}

func (w *walk) verdict() string { return mapi.Condition(w.MAPI, mapi.HandoverCondition).Message }

func TestThereAndBack(t *testing.T) {
	w := newWalk(t)
	w.request(pair.CAPI)
	w.edit(pair.MAPI, func(obj client.Object) { obj.SetLabels(map[string]string{"team": "a"}) })
	w.Expect(w.steps(all)).To(HaveExactElements("Announce"), "it waits for mapi-machine")
	w.acknowledge(pair.MAPI)
	w.Expect(w.steps(all)).To(HaveExactElements("Pause", "Carry", "Commit", "Seal", "Activate"))
	w.expectSettledUnder(pair.CAPI)
	w.Expect(w.CAPI.GetLabels()).To(HaveKeyWithValue("team", "a"))
	w.Expect(w.State().SynchronizedGeneration).To(BeEquivalentTo(2))
	w.resume()

	w.request(pair.MAPI)
	w.Expect(w.steps(all)).To(HaveExactElements("Announce", "Pause"), "it waits for Cluster API")
	w.acknowledge(pair.CAPI)
	w.Expect(w.steps(all)).To(HaveExactElements("Commit", "Seal", "Activate"))
	w.expectSettledUnder(pair.MAPI)
}

func TestEditBetweenCommitAndSealIsCarried(t *testing.T) {
	w := newWalk(t)
	w.request(pair.CAPI)
	w.acknowledge(pair.MAPI)
	w.Expect(w.steps(3)).To(ContainElement("Commit"))
	w.edit(pair.MAPI, func(obj client.Object) { obj.(*mapiv1.MachineSet).Spec.Replicas = new(int32(4)) })
	w.Expect(w.steps(all)).To(HaveExactElements("Carry", "Seal", "Activate"))
	w.Expect(w.CAPI).To(HaveField("Spec.Replicas", HaveValue(BeEquivalentTo(4))))
}

func TestEditThatCannotBeCarriedAfterCommitIsReported(t *testing.T) {
	w := newWalk(t)
	w.request(pair.CAPI)
	w.acknowledge(pair.MAPI)
	w.Expect(w.steps(3)).To(ContainElement("Commit"))
	w.edit(pair.MAPI, func(obj client.Object) { obj.(*mapiv1.MachineSet).Spec.Template.Spec.ProviderID = new("aws:///a/i-1") })
	w.Expect(w.steps(all)).To(HaveExactElements("Seal", "Activate"))

	undo, err := plan.Carry(w.Pair, pair.MAPI, false)
	w.Expect(err).NotTo(HaveOccurred())
	w.Expect(undo.Writes).To(ConsistOf(HaveField("Losses", ConsistOf(HaveField("Lost", `"aws:///a/i-1"`)))))
}

func TestAnotherAttemptsPauseDoesNotCount(t *testing.T) {
	w := newWalk(t)
	w.handOverToCAPI()
	w.request(pair.MAPI)
	w.Expect(w.steps(all)).To(HaveExactElements("Announce", "Pause"))
	w.acknowledge(pair.CAPI)
	w.attempt.Pause = safety.NewAttemptPause()
	w.Expect(w.steps(2)).To(HaveExactElements("Pause", "Commit"))
}

func TestDeadlineRollsBackAndNamesTheWait(t *testing.T) {
	w := newWalk(t)
	w.handOverToCAPI()
	w.request(pair.MAPI)
	w.steps(all)
	w.attempt.Overdue, w.attempt.Postponed = time.Minute, true
	w.Expect(w.steps(all)).To(HaveExactElements("RollBack", "Activate"))
	w.expectSettledUnder(pair.CAPI)
	w.Expect(w.verdict()).To(Equal("ClusterAPI stays in charge: step Pause did not finish within 1m0s: Cluster API has not acknowledged the pause (generation 9)"))
}

func TestDeadlineKeepsTheCulpritOfAnEarlierPass(t *testing.T) {
	w := newWalk(t)
	w.handOverToCAPI()
	w.request(pair.MAPI)
	w.Expect(w.steps(1)).To(HaveExactElements("Announce"))
	mapi.Await(w.MAPI, mapi.CAPIManager) // Its webhook has not answered the pause.
	w.attempt.Overdue, w.attempt.Postponed = time.Minute, true
	w.Expect(w.steps(1)).To(HaveExactElements("RollBack"))
	w.Expect(mapi.Awaited(w.MAPI)).To(Equal(mapi.CAPIManager), "or the next attempt would follow at once")
}

func TestUsersPauseHoldsARequest(t *testing.T) {
	w := newWalk(t)
	w.handOverToCAPI()
	w.edit(pair.CAPI, func(obj client.Object) { safety.SetPause(obj, "") })
	w.request(pair.MAPI)
	w.Expect(w.steps(all)).To(HaveExactElements("Check"))
	w.Expect(w.verdict()).To(ContainSubstring("someone else has paused"))
}

func TestTargetDeletedAfterCommitIsNeverUnpaused(t *testing.T) {
	for _, done := range []int{3, 4} {
		w := newWalk(t)
		w.request(pair.CAPI)
		w.acknowledge(pair.MAPI)
		w.Expect(w.steps(done)).To(ContainElement("Commit"))
		w.edit(pair.CAPI, func(obj client.Object) { obj.SetDeletionTimestamp(new(metav1.Now())) })
		w.Expect(w.steps(all)[:2]).To(HaveExactElements("Announce", "RollBack"))
		w.expectSettledUnder(pair.MAPI)
	}
}

// Stock leaves no marker and no source. Whatever state it stopped in, the pair ends where the spec asks.
func TestStuckHandoverEndsWhereTheSpecAsks(t *testing.T) {
	for _, requested := range pair.Sides {
		for _, capiPaused := range []bool{true, false} {
			w := newWalk(t)
			w.edit(pair.CAPI, func(obj client.Object) {
				obj.SetAnnotations(nil)
				if capiPaused {
					safety.SetPause(obj, "")
				}
			})
			w.edit(pair.MAPI, func(obj client.Object) { mapi.SetAuthority(obj, mapi.Migrating, "") })
			w.request(requested)
			w.acknowledge(pair.MAPI)
			w.acknowledge(pair.CAPI)
			w.steps(all)
			w.Expect(w.State().Authority).To(Equal(requested))
			_, paused := safety.Pause(w.CAPI)
			w.Expect(paused).To(Equal(requested == pair.MAPI))
		}
	}
}
