package sandbox

import (
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Outage is a way in which a controller is down. Unlike Freeze, each takes a manager's webhooks along, and lasts until
// Mend, however often its pod is replaced.
type Outage string

// The outages.
const (
	// Hung keeps its connections and its memory, and answers nothing.
	Hung Outage = "hung"
	// Crashing is started again and again, and dies before it serves.
	Crashing Outage = "crashing"
	// Gone has a Deployment that is scaled to 0.
	Gone Outage = "gone"
)

// Outages lists all three.
var Outages = []Outage{Hung, Crashing, Gone}

// Break begins an outage.
func (p *Process) Break(ctx context.Context, outage Outage) error {
	p.life.Lock()
	defer p.life.Unlock()
	switch p.outage = outage; outage {
	case Hung:
		p.hung.Store(true)
		p.signal(syscall.SIGSTOP)
	case Crashing:
		p.Kill()
		go p.crashLoop()
	case Gone:
		p.Kill()
		return p.scale(ctx, 0)
	}
	return nil
}

// Mend ends an outage. A hung process carries on from where it was, unless its pod has been replaced.
func (p *Process) Mend(ctx context.Context) error {
	p.life.Lock()
	defer p.life.Unlock()
	return p.mend(ctx)
}

func (p *Process) mend(ctx context.Context) error {
	outage := p.outage
	p.outage = ""
	p.hung.Store(false)
	if outage == Gone {
		if err := p.scale(ctx, 1); err != nil {
			return err
		}
	}
	if p.signal(syscall.SIGCONT); outage == "" {
		return nil
	} else if p.Running() {
		return p.awaitReady(ctx)
	}
	return p.Start(ctx)
}

func (p *Process) crashLoop() {
	const life, backoff = 50 * time.Millisecond, 2 * time.Second
	_ = wait.PollUntilContextCancel(context.Background(), backoff, false, func(ctx context.Context) (bool, error) {
		p.life.Lock()
		defer p.life.Unlock()
		if p.outage != Crashing || p.Launch(ctx) != nil {
			return true, nil
		}
		time.Sleep(life)
		p.Kill()
		return false, nil
	})
}

func (p *Process) scale(ctx context.Context, replicas int) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: MAPINamespace, Name: "machine-handover-" + p.Name}}
	if p.gate != nil {
		deployment.Namespace, deployment.Name = CAPINamespace, p.Name+"-controller-manager"
	}
	return p.sandbox.Client.Patch(ctx, deployment, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))
}

// runManager is the pod of CAPI or CAPA. Its end is that of the process, and the next pod starts another. While a pod
// lasts, tests start and stop the process as they like.
func (p *Process) runManager(ctx context.Context) (workload, error) {
	p.life.Lock()
	defer p.life.Unlock()
	var err error
	if !p.Running() && (p.outage == "" || p.outage == Hung) {
		if err = p.Launch(ctx); p.outage == Hung {
			p.signal(syscall.SIGSTOP)
		}
	}
	// As a kubelet does, it takes a few probes that hang to call a pod unready.
	const period, timeout, threshold = time.Second, 2 * time.Second, 3
	var failures atomic.Int32
	probing, stop := context.WithCancel(ctx)
	go wait.UntilWithContext(probing, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if p.Ready(ctx) {
			failures.Store(0)
		} else {
			failures.Add(1)
		}
	}, period)
	return workload{
		ready: func(context.Context) bool { return p.Running() && failures.Load() < threshold },
		stop: func(context.Context) {
			stop()
			p.Kill()
		},
	}, err
}
