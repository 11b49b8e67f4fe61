package faults

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	"github.com/machine-handover/machine-handover/sandbox"
)

// saboteur is one seed's source of faults.
type saboteur struct {
	*soak
	seed   uint64
	random *rand.Rand
}

// sabotage is one fault's particulars. A fault uses what it needs of them, and is over when it returns.
type sabotage struct {
	*soak
	ours      *controller
	neighbour *sandbox.Process
	length    time.Duration
	random    *rand.Rand
}

// fault names whose lock it needs, and does its harm.
type fault struct {
	victim func(sabotage) string
	strike func(context.Context, sabotage) error
}

func ours(s sabotage) string      { return s.ours.name }
func neighbour(s sabotage) string { return s.neighbour.Name }
func apiServer(sabotage) string   { return "the API server" }

var faults = []choice[fault]{
	{6, "kill", fault{ours, kill}},
	{6, "freeze", fault{ours, freeze}},
	{8, "lagging watch", fault{ours, lagWatch}},
	{8, "failed, delayed and unanswered requests", fault{ours, disturbRequests}},
	{3, "CAPI or CAPA cut off past the deadline", fault{neighbour, cutOff}},
	{1, "CAPI or CAPA down past the deadline", fault{neighbour, takeDown}},
	{1, "restart of the API server", fault{apiServer, restartAPIServer}},
}

func (s *saboteur) turn(ctx context.Context) error {
	random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	// The more seeds share the cluster, the less often each strikes, or nothing would ever get done.
	pass(ctx, upTo(random, time.Duration(len(s.saboteurs))*3*time.Second))
	chosen := choose(random, faults)
	particulars := sabotage{s.soak, oneOf(random, controllers), oneOf(random, []*sandbox.Process{sb.CAPI, sb.CAPA}), upTo(random, 3*leaseDuration), random}
	victim := chosen.do.victim(particulars)
	defer s.claim(victim)()
	s.note(s.seed, chosen.name, victim+", "+particulars.length.String())
	return chosen.do.strike(ctx, particulars)
}

// claim keeps two saboteurs from working on one process at once.
func (s *soak) claim(victim string) (release func()) {
	s.mu.Lock()
	if s.victims[victim] == nil {
		s.victims[victim] = &sync.Mutex{}
	}
	lock := s.victims[victim]
	s.mu.Unlock()
	lock.Lock()
	return lock.Unlock
}

func kill(ctx context.Context, s sabotage) error {
	s.ours.Kill()
	pass(ctx, s.length)
	return s.whileAPIServerUp(func() error { return s.ours.start(ctx) })
}

// freeze may start a successor meanwhile, which the frozen process then races for a while.
func freeze(ctx context.Context, s sabotage) error {
	old := s.ours.Process
	old.Freeze()
	if s.ours.mayRace() && s.random.IntN(2) == 0 {
		if err := s.whileAPIServerUp(func() error { return s.ours.start(ctx) }); err != nil {
			return err
		}
		defer old.Kill()
		defer pass(ctx, s.length)
	}
	pass(ctx, s.length)
	old.Thaw()
	return nil
}

var watched = []string{
	"machines.machine.openshift.io", "machinesets.machine.openshift.io", ".machine.openshift.io", leases,
	"machines.cluster.x-k8s.io", "machinesets.cluster.x-k8s.io", ".infrastructure.cluster.x-k8s.io", ".cluster.x-k8s.io",
}

func lagWatch(ctx context.Context, s sabotage) error {
	suffix := oneOf(s.random, watched)
	defer wire.Lag(func(r proxy.Request) bool { return r.Actor == s.ours.name && strings.HasSuffix(r.Resource, suffix) })()
	pass(ctx, s.length)
	return nil
}

func disturbRequests(ctx context.Context, s sabotage) error {
	const longestDelay = time.Second
	var mu sync.Mutex
	remove := wire.Inject(func(r proxy.Request, forward func() proxy.Reply) proxy.Reply {
		if r.Actor != s.ours.name {
			return forward()
		}
		mu.Lock()
		lot, delay := s.random.IntN(8), upTo(s.random, longestDelay)
		mu.Unlock()
		switch lot {
		case 0:
			return proxy.Failed
		case 1:
			forward()
			return proxy.Lost
		case 2, 3:
			pass(ctx, delay)
		}
		return forward()
	})
	pass(ctx, s.length)
	remove()
	pass(ctx, longestDelay)
	return nil
}

func cutOff(ctx context.Context, s sabotage) error {
	s.neighbour.Freeze()
	defer s.neighbour.Thaw()
	pass(ctx, soakDeadline+s.length/2)
	return nil
}

// takeDown takes the manager's webhooks down with it.
func takeDown(ctx context.Context, s sabotage) error {
	s.neighbour.Kill()
	pass(ctx, soakDeadline+s.length/2)
	return s.whileAPIServerUp(func() error { return s.neighbour.Start(ctx) })
}

func restartAPIServer(_ context.Context, s sabotage) error {
	s.apiServerUp.Lock()
	defer s.apiServerUp.Unlock()
	return sb.RestartAPIServer()
}

// whileAPIServerUp stands in for a kubelet, which would restart a process that gives up on a missing server.
func (s *soak) whileAPIServerUp(start func() error) error {
	s.apiServerUp.RLock()
	defer s.apiServerUp.RUnlock()
	return start()
}
