package machine

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/metrics"
)

// noteKey names one of Reconciler.notes.
type noteKey struct {
	machine types.UID
	topic   string
}

func (p *pass) note(topic string, value any, lifetime time.Duration) {
	p.notes.Set(noteKey{p.machine.UID, topic}, value, lifetime)
}

func (p *pass) forget(topic string) { p.notes.Delete(noteKey{p.machine.UID, topic}) }

func recall[T any](p *pass, topic string) (T, bool) {
	value, _ := p.notes.Get(noteKey{p.machine.UID, topic})
	typed, ok := value.(T)
	return typed, ok
}

// pace spaces the attempts at one step. The queue's own backoff cannot: every event for the Machine cuts it short,
// and so does the write that reports the failure. An edit of the spec starts afresh.
type pace struct {
	step           string
	first, longest time.Duration
}

type delay struct {
	generation int64
	length     time.Duration
	until      time.Time
}

func (p *pass) delayOf(pace pace) delay {
	if d, ok := recall[delay](p, pace.step); ok && d.generation == p.machine.Generation {
		return d
	}
	return delay{}
}

// due reports whether the step may be tried now. If not, the pass is repeated when it may.
func (p *pass) due(pace pace) bool {
	remaining := p.delayOf(pace).until.Sub(p.clock.Now())
	p.again.After(remaining)
	return remaining <= 0
}

func (p *pass) postpone(pace pace) {
	length := min(max(pace.first, 2*p.delayOf(pace).length), pace.longest)
	jittered := wait.Jitter(length, 0.2) // Machines that were throttled together should not return together.
	p.note(pace.step, delay{p.machine.Generation, length, p.clock.Now().Add(jittered)}, jittered+pace.longest)
	p.again.After(jittered)
}

// operation is one of the three things done to an instance, with OpenShift's Event reason and metric for it.
type operation struct {
	pace
	failures *prometheus.CounterVec
}

var (
	creating = operation{pace{"Create", time.Second, 2 * time.Minute}, metrics.CreateFailed}
	updating = operation{pace{"Update", time.Second, 2 * time.Minute}, metrics.UpdateFailed}
	deleting = operation{pace{"Delete", time.Second, 2 * time.Minute}, metrics.DeleteFailed}
)

// warn tells of a failure in the log, an Event and a metric.
func (p *pass) warn(ctx context.Context, op operation, err error) {
	log.FromContext(ctx).Error(err, "Operation on the instance failed", "operation", op.step)
	p.store.Event(p.machine, corev1.EventTypeWarning, "Failed"+op.step, err.Error())
	op.failures.WithLabelValues(p.key.Name, p.key.Namespace, cloud.Reason(err)).Inc()
}

func (p *pass) retryLater(ctx context.Context, op operation, err error) {
	p.warn(ctx, op, err)
	p.postpone(op.pace)
}
