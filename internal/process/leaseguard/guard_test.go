package leaseguard

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
)

var keys = stockcontrollers.LifecycleLeases("mapi")

// store keeps Leases in memory, so that these tests can run OpenShift's real timings on a fake clock.
// The e2e suite runs the Guard against an API server.
type store struct {
	coordinationclient.LeaseInterface

	mu      sync.Mutex
	leases  map[string]*coordinationv1.Lease
	version int
	outage  error
	// afterGet runs once, between a read and the write that follows it.
	afterGet func()
}

func (s *store) Leases(string) coordinationclient.LeaseInterface { return s }

func (s *store) Get(_ context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	if hook := s.afterGet; hook != nil {
		s.afterGet = nil
		defer hook()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outage == nil && s.leases[name] == nil {
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), name)
	}
	return s.leases[name].DeepCopy(), s.outage
}

func (s *store) Create(ctx context.Context, l *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return s.Update(ctx, l, metav1.UpdateOptions{})
}

func (s *store) Update(_ context.Context, l *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored := s.leases[l.Name]; stored != nil && stored.ResourceVersion != l.ResourceVersion {
		return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), l.Name, errors.New("changed"))
	}
	s.put(l.DeepCopy())
	return l, nil
}

func (s *store) put(l *coordinationv1.Lease) {
	s.version++
	l.ResourceVersion = strconv.Itoa(s.version)
	s.leases[l.Name] = l
}

// renewAs writes the i-th Lease as a stock controller would.
func (s *store) renewAs(holder string, i int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: keys[i].Namespace, Name: keys[i].Name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(120)), RenewTime: new(metav1.NowMicro())},
	})
}

func (s *store) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage = err
}

func (s *store) holders() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	holders := make([]string, len(keys))
	for i, key := range keys {
		if l := s.leases[key.Name]; l != nil {
			holders[i] = *l.Spec.HolderIdentity
		}
	}
	return holders
}

func scenario(t *testing.T, name string, run func(ctx context.Context, g *WithT, s *store, guard *Guard)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &store{leases: map[string]*coordinationv1.Lease{}}
			run(t.Context(), NewWithT(t), s, NewGuard(s, keys))
		})
	})
}

func heldBy(holder string, i int) OmegaMatcher {
	return MatchError((&HeldError{Lease: keys[i], Holder: holder}).Error())
}

func TestAcquire(t *testing.T) {
	scenario(t, "takes missing, released and our own Leases at once", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		s.renewAs("", 1)
		s.renewAs(stockcontrollers.Holder, 2)
		g.Expect(guard.Acquire(ctx)).To(Succeed())
		g.Expect(s.holders()).To(HaveEach(stockcontrollers.Holder))
	})
	scenario(t, "takes none while one has a live holder", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		for range 20 {
			s.renewAs("nodelink", 2)
			g.Expect(guard.Acquire(ctx)).To(heldBy("nodelink", 2))
			time.Sleep(26 * time.Second)
		}
		g.Expect(s.holders()).To(Equal([]string{"", "", "nodelink"}))
	})
	for name, disturb := range map[string]func(*store){
		"waits until a silent holder can no longer act": func(*store) {},
		"waits as long when the Lease is deleted":       func(s *store) { clear(s.leases) },
	} {
		scenario(t, name, func(ctx context.Context, g *WithT, s *store, guard *Guard) {
			s.renewAs("stock", 0)
			g.Expect(guard.Acquire(ctx)).To(heldBy("stock", 0))
			disturb(s)
			time.Sleep(139 * time.Second)
			g.Expect(guard.Acquire(ctx)).To(heldBy("stock", 0))
			time.Sleep(time.Second)
			g.Expect(guard.Acquire(ctx)).To(Succeed())
		})
	}
	scenario(t, "stops waiting when the holder releases", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		s.renewAs("stock", 0)
		g.Expect(guard.Acquire(ctx)).To(heldBy("stock", 0))
		s.renewAs("", 0)
		g.Expect(guard.Acquire(ctx)).To(Succeed())
	})
	scenario(t, "yields to stock in a race", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		s.afterGet = func() { s.renewAs("stock", 0) }
		g.Expect(guard.Acquire(ctx)).To(heldBy("stock", 0))
		g.Expect(s.holders()).To(Equal([]string{"stock", "", ""}))
	})
	scenario(t, "shares with another replica in a race", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		s.afterGet = func() { s.renewAs(stockcontrollers.Holder, 0) }
		g.Expect(guard.Acquire(ctx)).To(Succeed())
	})
}

func TestKeep(t *testing.T) {
	scenario(t, "rides out an outage, and does not release", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		g.Expect(guard.Acquire(ctx)).To(Succeed())
		s.fail(errors.New("connection refused"))
		time.AfterFunc(90*time.Second, func() { s.fail(nil) })
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		g.Expect(guard.Keep(ctx)).To(Succeed())
		g.Expect(s.holders()).To(HaveEach(stockcontrollers.Holder))
		g.Expect(time.Since(s.leases[keys[0].Name].Spec.RenewTime.Time)).To(BeNumerically("<=", renewInterval))
	})
	scenario(t, "gives up before stock could take over", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		g.Expect(guard.Acquire(ctx)).To(Succeed())
		acquired := time.Now()
		s.fail(errors.New("connection refused"))
		g.Expect(guard.Keep(ctx)).To(MatchError(ContainSubstring("connection refused")))
		g.Expect(time.Since(acquired)).To(Equal(107 * time.Second))
	})
	scenario(t, "gives up at the first sight of another holder", func(ctx context.Context, g *WithT, s *store, guard *Guard) {
		g.Expect(guard.Acquire(ctx)).To(Succeed())
		acquired := time.Now()
		s.renewAs("stock", 1)
		g.Expect(guard.Keep(ctx)).To(heldBy("stock", 1))
		g.Expect(time.Since(acquired)).To(Equal(renewInterval))
	})
}
