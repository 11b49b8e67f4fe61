package takeover

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
)

// take lists the steps of a takeover, done or not. Stock's parts must all be there.
func (s *Survey) take() ([]Step, error) {
	steps := []Step{s.copyProxy()}
	// Stock is not stopped for an image that cannot run.
	if !s.stockIsStopping() {
		steps = append(steps, s.awaitOurs("to start", s.whyNotStarted))
	}
	step, err := s.addOverrides()
	steps = append(steps, step)
	for _, operator := range s.operators() {
		steps = append(steps, replicas.set(operator, "scale to 0", new(int32(0))), awaitEnd(operator.Namespace, s.podsOf(operator)))
	}
	steps = append(steps, s.suspendPolicies()...)
	for _, d := range s.controllers() {
		steps = append(steps, containers.set(d, "stop the controllers that we replace", stockcontrollers.WithoutRivals(d.Spec.Template.Spec.Containers)))
	}
	for _, d := range s.controllers() {
		steps = append(steps, awaitEnd(d.Namespace, where(s.podsOf(d), func(pod *corev1.Pod) bool { return len(stockcontrollers.Rivals(pod.Spec.Containers)) > 0 })))
	}
	steps = append(steps, s.releaseLeases(func(holder string) bool { return holder != stockcontrollers.Holder })...)
	return append(steps, s.awaitOurs("to turn ready", s.whyNotAtWork)), err
}

// stockIsStopping reports whether one of stock's controllers has been stopped. From then on, nothing but a finished
// install or uninstall puts somebody in charge of every Machine.
func (s *Survey) stockIsStopping() bool {
	return slices.ContainsFunc(s.controllers(), func(d *appsv1.Deployment) bool {
		return len(stockcontrollers.Rivals(d.Spec.Template.Spec.Containers)) == 0
	})
}

// releaseLeases spares the next holder a wait of over two minutes. The last one must be known to have ended.
func (s *Survey) releaseLeases(heldBy func(holder string) bool) (steps []Step) {
	for _, lease := range s.leases {
		if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != "" && heldBy(holder) && slices.Contains(stockLeases, client.ObjectKeyFromObject(lease)) {
			steps = append(steps, edit(lease, "release", func(l *coordinationv1.Lease) { l.Spec.HolderIdentity = new("") }))
		}
	}
	return steps
}

// Progress is how far a takeover has come.
type Progress struct {
	// Done and Pending are the changes to stock's objects. PutBack are those of Pending that had been made before.
	Done, Pending, PutBack []Step
	// Begun is set if any of stock's objects has a record of a takeover.
	Begun bool
	// Held are the stock Leases that stock still holds.
	Held []Step
}

// Progress needs stock's parts to be all there.
func (s *Survey) Progress() (Progress, error) {
	steps, err := s.take()
	p := Progress{Held: s.releaseLeases(func(holder string) bool { return holder != stockcontrollers.Holder })}
	for _, step := range slices.Backward(where(steps, func(step Step) bool { return step.stock != nil })) {
		p.Begun = p.Begun || hasRecord(step.stock)
		switch {
		case step.write == nil:
			p.Done = slices.Insert(p.Done, 0, step)
		case p.Begun: // It has a record, or a later step has.
			p.PutBack = slices.Insert(p.PutBack, 0, step)
			fallthrough
		default:
			p.Pending = slices.Insert(p.Pending, 0, step)
		}
	}
	return p, err
}
