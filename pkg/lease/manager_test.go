package lease_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/machine-handover/machine-handover/pkg/lease"
)

// store keeps one Lease, with the API server's optimistic locking, which client-go's fake lacks.
type store struct {
	coordinationclient.LeaseInterface

	mu            sync.Mutex
	lease         *coordinationv1.Lease
	reads, writes int
	loseReply     bool
}

var leases = coordinationv1.Resource("leases")

func (s *store) Leases(string) coordinationclient.LeaseInterface { return s }

func (s *store) Get(_ context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reads++; s.lease != nil {
		return s.lease.DeepCopy(), nil
	}
	return nil, apierrors.NewNotFound(leases, name)
}

func (s *store) Create(ctx context.Context, l *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return s.Update(ctx, l, metav1.UpdateOptions{})
}

func (s *store) Update(_ context.Context, l *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease == nil && l.ResourceVersion != "" || s.lease != nil && l.ResourceVersion != s.lease.ResourceVersion {
		return nil, apierrors.NewConflict(leases, l.Name, errors.New("stale"))
	}
	s.writes++
	s.lease = l.DeepCopy()
	s.lease.ResourceVersion = strconv.Itoa(s.writes)
	if s.loseReply {
		s.loseReply = false
		return nil, errors.New("connection reset")
	}
	return s.lease.DeepCopy(), nil
}

func (s *store) read() *coordinationv1.Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lease.DeepCopy()
}

func (s *store) holder() string {
	if stored := s.read(); stored != nil {
		return *stored.Spec.HolderIdentity
	}
	return ""
}

type fixture struct {
	*WithT
	t         *testing.T
	store     *store
	clock     *clocktesting.FakeClock
	takeovers []string
}

func newFixture(t *testing.T) *fixture {
	return &fixture{WithT: NewWithT(t), t: t, store: &store{}, clock: clocktesting.NewFakeClock(time.Now())}
}

func (f *fixture) manager(identity string) *lease.Manager {
	m, err := lease.NewManager(lease.Config{
		Client: f.store, Namespace: "ns", Identity: identity, Duration: 15 * time.Second, Clock: f.clock,
		OnTakeover: func(_, previous string) { f.takeovers = append(f.takeovers, previous) },
	})
	f.Expect(err).NotTo(HaveOccurred())
	return m
}

func (f *fixture) start(m *lease.Manager) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = m.Start(ctx) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return stop
}

// soon moves the clock on until the Lease matches.
func (f *fixture) soon() AsyncAssertion {
	return f.Eventually(func() *coordinationv1.Lease {
		f.clock.Step(250 * time.Millisecond)
		return f.store.read()
	}).WithTimeout(time.Minute).WithPolling(time.Millisecond)
}

func claim(id string) lease.Claim {
	return lease.Claim{Lease: "machineset-a", ID: id, Purpose: "to ClusterAPI", Owner: &metav1.OwnerReference{Kind: "MachineSet", Name: "a"}}
}

func TestClaimsShareOneHold(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	m := f.manager("migrate-1")
	f.Expect(m.Acquire(ctx, claim("x"))).To(Succeed())
	f.Expect(m.Acquire(ctx, claim("y"))).To(Succeed())
	f.Expect(m.Release(ctx, claim("x"), "x is done")).To(Succeed())
	f.Expect(f.store.holder()).To(Equal("migrate-1 (to ClusterAPI)"))

	f.Expect(m.Release(ctx, claim("y"), "y is done")).To(Succeed())
	f.Expect(f.store.holder()).To(BeEmpty())
	f.Expect(f.store.read().Annotations).To(HaveKeyWithValue(lease.OutcomeAnnotation, "y is done"))
	f.Expect(f.store.read().OwnerReferences).To(ConsistOf(HaveField("Name", "a")))
	f.Expect(f.store.writes).To(Equal(2))
}

func TestTakeoverAfterExpiry(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	frozen, successor := f.manager("migrate-1"), f.manager("migrate-10")
	f.Expect(frozen.Acquire(ctx, claim("x"))).To(Succeed())
	f.Expect(successor.Acquire(ctx, claim("x"))).To(Equal(
		&lease.HeldError{Lease: "machineset-a", Holder: "migrate-1 (to ClusterAPI)", Remaining: 15 * time.Second}))

	f.clock.Step(15 * time.Second)
	f.Expect(successor.Acquire(ctx, claim("x"))).To(Succeed())
	f.Expect(f.takeovers).To(ConsistOf("migrate-1 (to ClusterAPI)"))

	f.Expect(frozen.Acquire(ctx, claim("x"))).To(BeAssignableToTypeOf(&lease.HeldError{}), "on waking it learns of the loss")
	f.Expect(frozen.Release(ctx, claim("x"), "late")).To(Succeed())
	f.Expect(f.store.holder()).To(Equal("migrate-10 (to ClusterAPI)"))
}

func TestSlowStepIsShownAndShutdownReleases(t *testing.T) {
	f := newFixture(t)
	m := f.manager("migrate-1")
	stop := f.start(m)
	f.Expect(m.Acquire(t.Context(), claim("x"))).To(Succeed())
	m.Report(claim("x"), "Pause", "an acknowledgement")
	f.Expect(f.store.read().Labels).To(BeEmpty())
	f.soon().Should(HaveField("Labels", HaveKeyWithValue(lease.StepLabel, "Pause")))
	f.Expect(f.store.read().Annotations).To(HaveKeyWithValue(lease.WaitingForAnnotation, "an acknowledgement"))

	stop()
	f.Expect(f.store.holder()).To(BeEmpty())
	f.Expect(f.store.read().Labels).To(BeEmpty())
	f.Expect(m.Acquire(t.Context(), claim("x"))).To(MatchError(lease.ErrStopped))
}

func TestLaterStepsGoWithTheRenewals(t *testing.T) {
	f := newFixture(t)
	m := f.manager("migrate-1")
	f.start(m)
	f.Expect(m.Acquire(t.Context(), claim("x"))).To(Succeed())
	m.Report(claim("x"), "Pause", "")
	f.soon().Should(HaveField("Labels", HaveKeyWithValue(lease.StepLabel, "Pause")))
	first := f.store.read().Spec.RenewTime.Time

	m.Report(claim("x"), "Carry", "")
	f.soon().Should(HaveField("Labels", HaveKeyWithValue(lease.StepLabel, "Carry")))
	f.Expect(f.store.read().Spec.RenewTime.Time).To(BeTemporally(">=", first.Add(5*time.Second)))
}

func TestRenewalBringsBackADeletedLease(t *testing.T) {
	f := newFixture(t)
	m := f.manager("migrate-1")
	f.Expect(m.Acquire(t.Context(), claim("x"))).To(Succeed())
	f.store.lease = nil
	f.start(m)
	f.soon().ShouldNot(BeNil())
	f.Expect(f.store.holder()).To(Equal("migrate-1 (to ClusterAPI)"))
}

// An observer that finds no Lease waits for the default duration, whatever the holder's is.
func TestALongLeaseThatWasDeletedIsBackWithinTheDefaultDuration(t *testing.T) {
	f := newFixture(t)
	m, err := lease.NewManager(lease.Config{Client: f.store, Namespace: "ns", Identity: "migrate-1", Duration: time.Hour, Clock: f.clock})
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(m.Acquire(t.Context(), claim("x"))).To(Succeed())
	f.store.lease = nil
	f.start(m)
	f.Eventually(f.clock.HasWaiters).WithTimeout(time.Minute).Should(BeTrue())
	f.clock.Step(lease.DefaultDuration / 2)
	f.Eventually(f.store.holder).WithTimeout(time.Minute).ShouldNot(BeEmpty())
}

func TestAcquisitionWhoseReplyWasLostIsFreed(t *testing.T) {
	f := newFixture(t)
	m := f.manager("migrate-1")
	f.store.loseReply = true
	f.Expect(m.Acquire(t.Context(), claim("x"))).To(MatchError(ContainSubstring("connection reset")))
	f.Expect(f.store.holder()).NotTo(BeEmpty())
	f.start(m)
	f.soon().Should(HaveField("Spec.HolderIdentity", HaveValue(BeEmpty())))
}

func TestDurationMustFitALease(t *testing.T) {
	for _, duration := range []time.Duration{0, -time.Second, 1500 * time.Millisecond} {
		_, err := lease.NewManager(lease.Config{Client: &store{}, Namespace: "ns", Identity: "a", Duration: duration})
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("whole seconds")))
	}
}

func TestACacheThatIsOutOfDateTakesNobodysLease(t *testing.T) {
	f, ours := newFixture(t), lease.Claim{Lease: "l", ID: "ours"}
	var cached *coordinationv1.Lease
	m, err := lease.NewManager(lease.Config{
		Client: f.store, Namespace: "ns", Identity: "a", Duration: 15 * time.Second, Clock: f.clock,
		Cached: func(context.Context, string) *coordinationv1.Lease { return cached.DeepCopy() },
	})
	f.Expect(err).NotTo(HaveOccurred())
	rival := f.manager("b")

	for _, state := range []string{"absent", "free"} {
		cached = f.store.read()
		f.Expect(rival.Acquire(t.Context(), ours)).To(Succeed())
		f.Expect(m.Acquire(t.Context(), ours)).To(BeAssignableToTypeOf(&lease.HeldError{}), "the cache says that it is %s", state)
		cached = f.store.read()
		f.Expect(rival.Release(t.Context(), ours, "")).To(Succeed())
		f.Expect(m.Acquire(t.Context(), ours)).To(Succeed(), "the cache says that it is held")
		f.Expect(m.Release(t.Context(), ours, "")).To(Succeed())
	}

	cached, f.store.reads = f.store.read(), 0
	f.Expect(m.Acquire(t.Context(), ours)).To(Succeed())
	f.Expect([]any{f.store.holder(), f.store.reads}).To(Equal([]any{"a", 0}))
}
