package migrate

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/core/fitness"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	// fitFor is how long a good verdict serves, so that a fleet shares one. A bad one is repeated after unfitFor.
	fitFor, unfitFor = 30 * time.Second, 3 * time.Second
	// A good verdict that is in use is renewed ahead, so that a large fleet does not stop for it.
	renewAhead, probePatience = 10 * time.Second, 5 * time.Second
)

// examiner finds out whether Cluster API is a fit target. It does so only when asked, or while a probe is out.
type examiner struct {
	driver *driver.Driver
	// changed is called when a request may get another answer.
	changed func()
	asked   chan struct{}
	// deleted is the last probe that passed, which the cache may still have.
	deleted types.UID

	mu      sync.Mutex
	unfit   *handover.Obstacle
	expires time.Time
	// adopted is when the provider was last seen to take over an instance.
	adopted time.Time
}

// verdict never waits. A bad one stands until the next is in.
func (e *examiner) verdict(facts *cluster.Facts) *handover.Obstacle {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.due() {
		select {
		case e.asked <- struct{}{}:
		default:
		}
	}
	if time.Now().Before(e.expires) {
		return e.unfit
	}
	return cmp.Or(e.unfit, probeUnanswered(facts))
}

func (e *examiner) due() bool {
	return time.Until(e.expires) <= lo.Ternary(e.unfit == nil, renewAhead, 0)
}

// noteAdoption is told of each change to an infrastructure machine.
func (e *examiner) noteAdoption(_ context.Context, change event.UpdateEvent, _ queue) {
	was, _ := e.driver.Cluster.Platform.Adopted(change.ObjectOld)
	if is, _ := e.driver.Cluster.Platform.Adopted(change.ObjectNew); is && !was {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.adopted = time.Now()
	}
}

// adopting shows all that a probe would, which in a fleet's handover would wait at the end of the provider's queue.
func (e *examiner) adopting() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Since(e.adopted) < probePatience
}

func probeUnanswered(facts *cluster.Facts) *handover.Obstacle {
	return handover.Silent(facts.ProviderManager(), "%s's manager has not looked at the %s %s: check that it is running",
		facts.Provider().Name, facts.Provider().Machine.Name, keys.ProbeName)
}

// Start runs on the leader only.
func (e *examiner) Start(ctx context.Context) error {
	for tick := time.Tick(time.Second); ; {
		asked := false
		select {
		case <-ctx.Done():
			return nil
		case <-e.asked:
			asked = true
		case <-tick:
		}
		facts, err := e.driver.Cluster.Load(ctx)
		if err == nil && facts.Probe != nil && facts.Probe.GetUID() == e.deleted {
			facts.Probe = nil
		}
		if err != nil || !facts.Anchored || !e.due() || !asked && facts.Probe == nil {
			continue
		}
		unfit, err := e.examine(ctx, facts, asked)
		if plan.Unanswered(err) {
			unfit = handover.Unanswered(facts, err)
		} else if err != nil {
			ctrl.Log.Error(err, "Cannot examine Cluster API")
			unfit = handover.Silent(mapi.Migrate, "migrate cannot tell whether Cluster API is fit: %v", err)
		}
		if asked || unfit != nil {
			e.mu.Lock()
			e.unfit, e.expires = unfit, time.Now().Add(lo.Ternary(unfit == nil, fitFor, unfitFor))
			e.mu.Unlock()
		}
		e.changed()
	}
}

// examine sees only to the probe that is out, unless a request has asked.
func (e *examiner) examine(ctx context.Context, facts *cluster.Facts, asked bool) (*handover.Obstacle, error) {
	if !asked {
		return e.awaitProbe(ctx, facts)
	}
	deployment := &appsv1.Deployment{}
	if err := e.driver.Live.Get(ctx, client.ObjectKey{Namespace: facts.MAPINamespace, Name: mapi.Sync.ObjectName()}, deployment); client.IgnoreNotFound(err) != nil {
		return nil, err
	} else if fitness.Unready(deployment) {
		return handover.Silent(mapi.Sync, "sync is not running: its Deployment has no ready pod"), nil
	}
	if unfit, err := fitness.Examine(ctx, e.driver.Live, e.driver.Client, facts); unfit != nil || err != nil || facts.Probe == nil && e.adopting() {
		return unfit, err
	}
	if facts.Probe != nil { // Its answer may be old.
		if unfit, err := e.awaitProbe(ctx, facts); unfit != nil || err != nil {
			return unfit, err
		}
	}
	if err := fitness.SendProbe(ctx, e.driver.Client, facts); err != nil {
		return nil, err
	}
	return e.awaitProbe(ctx, facts)
}

// awaitProbe takes a probe with a good answer away. Any other stays, for the plugin to read.
func (e *examiner) awaitProbe(ctx context.Context, facts *cluster.Facts) (*handover.Obstacle, error) {
	now := *facts
	var passed bool
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, probePatience, true, func(ctx context.Context) (answered bool, err error) {
		if now.Probe, err = pair.Get(ctx, e.driver.Client, facts.CAPINamespace, keys.ProbeName, facts.Provider().Machine.New()); now.Probe == nil || now.Probe.GetUID() == e.deleted {
			return false, err
		}
		passed, _ = facts.Probed(now.Probe)
		return passed || handover.CheckProbe(&now) != nil, nil
	})
	switch {
	case wait.Interrupted(err):
		return lo.Ternary(e.adopting(), nil, probeUnanswered(facts)), nil
	case err != nil:
		return nil, err
	case passed:
		if err = client.IgnoreNotFound(e.driver.Client.Delete(ctx, now.Probe)); err == nil {
			e.deleted = now.Probe.GetUID()
		}
		return nil, err
	}
	// The provider would back off for many minutes. Any change makes it look again.
	poked := pair.Copy(now.Probe)
	keys.SetAnnotation(poked, "machine-handover.io/asked", time.Now().UTC().Format(time.RFC3339))
	return handover.CheckProbe(&now), client.IgnoreNotFound(e.driver.Client.Patch(ctx, poked, client.MergeFrom(now.Probe)))
}
