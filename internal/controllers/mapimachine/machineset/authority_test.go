package machineset

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

const (
	announce       = `{"status": {"authoritativeAPI": "Migrating", "synchronizedAPI": "MachineAPI"}}`
	requestAndGrow = `{"spec": {"authoritativeAPI": "ClusterAPI", "replicas": 2}}`
)

func TestASetBornUnderClusterAPIIsLeftAlone(t *testing.T) {
	f := newFixture(t, func(spec *mapiv1.MachineSetSpec) { spec.AuthoritativeAPI = mapi.ClusterAPI })
	f.pass()
	f.Expect(f.set.Status.AuthoritativeAPI).To(Equal(mapi.ClusterAPI))
	f.Expect(f.paused()).To(Equal(corev1.ConditionTrue))
	f.Expect(f.set.Status.ObservedGeneration).To(BeZero())
	f.Expect(f.machines()).To(BeEmpty())

	// The Annotator has no Provider here, and would panic if it went on.
	f.catchUp()
	f.Expect(NewAnnotator(f.reconciler.store, nil).Reconcile(f.ctx, store.Request(f.set))).To(BeZero())
}

func TestUnpausingIsStoredBeforeAnyAction(t *testing.T) {
	f := newFixture(t, replicas(1))
	f.patch(f.set, announce)
	f.pass()
	f.Expect(f.paused()).To(Equal(corev1.ConditionTrue))
	f.Expect(f.machines()).To(BeEmpty())

	// A new handover is announced while the cache still shows the last one's rollback, and Paused is still True.
	f.patch(f.set, `{"status": {"authoritativeAPI": "MachineAPI"}}`)
	f.catchUp()
	f.patch(f.set, announce)
	f.stalePass()
	f.Expect(f.paused()).To(Equal(corev1.ConditionTrue))
	f.Expect(f.machines()).To(BeEmpty())

	f.patch(f.set, `{"status": {"authoritativeAPI": "MachineAPI"}}`)
	f.onCreate = func() { f.Expect(f.paused()).To(Equal(corev1.ConditionFalse)) }
	f.pass()
	f.Expect(f.machines()).To(HaveLen(1))
}

func TestAuthorityIsConfirmedLiveBeforeScaling(t *testing.T) {
	for _, unseen := range []string{announce, `{"spec": {"authoritativeAPI": "ClusterAPI"}}`} {
		f := newFixture(t, replicas(0))
		f.pass()
		f.patch(f.set, `{"spec": {"replicas": 1}}`)
		f.catchUp()
		f.patch(f.set, unseen)
		f.stalePass()
		f.Expect(f.machines()).To(BeEmpty(), unseen)
	}
}

func TestARequestHoldsScalingForThirtySeconds(t *testing.T) {
	f := newFixture(t, replicas(1))
	f.pass()
	f.changeStatus(f.set, func() { mapi.SetHandover(f.set, mapi.ReasonRefused, "an earlier request") })
	f.patch(f.set, requestAndGrow)
	f.Expect(f.pass()).To(Equal(time.Second))
	f.Expect(f.set.Status.ObservedGeneration).To(BeNumerically("<", f.set.Generation), "that write would race the Announce")
	f.clock.Step(time.Second)
	f.Expect(f.pass()).To(Equal(29 * time.Second))
	f.Expect(f.set.Status.ObservedGeneration).To(Equal(f.set.Generation))

	f.clock.Step(28 * time.Second)
	f.patch(f.set, `{"spec": {"replicas": 3}}`)
	f.changeStatus(f.set, func() { mapi.SetHandover(f.set, mapi.ReasonWaiting, "a member drains") })
	f.Expect(f.pass()).To(Equal(time.Second))
	f.Expect(f.machines()).To(HaveLen(1))

	f.clock.Step(time.Second)
	f.pass()
	f.Expect(f.machines()).To(HaveLen(3))
}

func TestWhatEndsTheHoldEarly(t *testing.T) {
	for name, end := range map[string]func(*fixture){
		"refusal":    func(f *fixture) { f.changeStatus(f.set, func() { mapi.SetHandover(f.set, mapi.ReasonRefused, "no") }) },
		"rollback":   func(f *fixture) { f.changeStatus(f.set, func() { mapi.RollBack(f.set, "late") }) },
		"withdrawal": func(f *fixture) { f.patch(f.set, `{"spec": {"authoritativeAPI": "MachineAPI"}}`) },
		"Synchronized=False": func(f *fixture) {
			f.changeStatus(f.set, func() {
				mapi.SetCondition(f.set, mapiv1.Condition{Type: mapi.SynchronizedCondition, Status: corev1.ConditionFalse})
			})
		},
	} {
		f := newFixture(t, replicas(1))
		f.pass()
		f.patch(f.set, requestAndGrow)
		f.pass()
		f.Expect(f.machines()).To(HaveLen(1), name)
		end(f)
		f.pass()
		f.Expect(f.machines()).To(HaveLen(2), name)
	}
}

func TestOnlyAnAbandonedHandoverFromMachineAPIIsRolledBack(t *testing.T) {
	f := newFixture(t, replicas(1))
	f.pass()
	f.patch(f.set, requestAndGrow)
	f.patch(f.set, announce)
	held := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.set.Namespace, Name: lease.ForMachineSet(f.set.Name)},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("migrate"), LeaseDurationSeconds: new(int32(10))},
	}
	f.Expect(api.Create(f.ctx, held)).To(Succeed())
	for range 4 {
		f.clock.Step(9 * time.Second)
		held.Spec.RenewTime = new(metav1.NewMicroTime(f.clock.Now()))
		f.Expect(api.Update(f.ctx, held)).To(Succeed())
		f.pass()
		f.Expect(f.paused()).To(Equal(corev1.ConditionTrue))
	}
	f.clock.Step(20 * time.Second)
	f.pass()
	f.Expect(f.set.Status.AuthoritativeAPI).To(Equal(mapi.MachineAPI))
	f.Expect(mapi.CurrentHandover(f.set)).To(HaveField("Reason", mapi.ReasonRolledBack))
	f.Expect(f.machines()).To(HaveLen(2))

	for _, source := range []string{`"ClusterAPI"`, `null`} {
		f.patch(f.set, `{"status": {"authoritativeAPI": "Migrating", "synchronizedAPI": `+source+`}}`)
		f.pass()
		f.clock.Step(time.Hour)
		f.pass()
		f.Expect(f.set.Status.AuthoritativeAPI).To(Equal(mapi.Migrating))
	}
}

func TestARollbackEndsTheHoldInTheSamePass(t *testing.T) {
	f := newFixture(t, replicas(1))
	f.pass()
	f.patch(f.set, requestAndGrow)
	f.patch(f.set, announce)
	f.Expect(f.pass()).To(Equal(lease.DefaultDuration))
	f.clock.Step(lease.DefaultDuration)
	f.pass()
	f.Expect(f.machines()).To(HaveLen(2))
}

func TestAStoredZeroGenerationBreaksNoWrite(t *testing.T) {
	f := newFixture(t, replicas(1))
	f.patch(f.set, `{"status": {"authoritativeAPI": "MachineAPI", "synchronizedGeneration": 0}}`)
	f.pass()
	f.Expect(f.set.Status.Replicas).To(BeEquivalentTo(1))
}

func TestOnlyADeletedAuthorityLosesSyncsFinalizer(t *testing.T) {
	for authority, remaining := range map[mapiv1.MachineAuthority]int{mapi.MachineAPI: 1, mapi.ClusterAPI: 2} {
		f := newFixture(t, func(spec *mapiv1.MachineSetSpec) { spec.AuthoritativeAPI = authority })
		f.patch(f.set, `{"metadata": {"finalizers": ["example.com/other", "`+keys.SyncFinalizer+`"]}}`)
		f.Expect(api.Delete(f.ctx, f.set)).To(Succeed())
		f.pass()
		f.Expect(f.set.Finalizers).To(And(HaveLen(remaining), ContainElement("example.com/other")))
		f.Expect(f.machines()).To(BeEmpty())
	}
}
