package mirror

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// This file gives what has been restored its place. A policy has made it come in held: without owners, and in Cluster API
// paused. A held mirror needs nothing here, since the next carry marks it anew.

// patience says how long to wait for the rest of a restore.
type patience struct {
	// started is when this process began. Members that came before then may still need their mirrors.
	started, now time.Time
	wait         time.Duration
}

func (c patience) isOver(first client.Object, others ...client.Object) bool {
	return c.now.Sub(c.started) >= c.wait && membership.Patience(c.now, c.wait, first, others...) == 0
}

// afterRestore returns a step with a name if a hold comes before the pair's usual work.
func afterRestore(p *pair.Pair, clock patience) (plan.Step, error) {
	if step := dropHeldCopy(p); step.Name != "" {
		return step, nil
	}
	if p.Held(pair.MAPI) || p.Held(pair.CAPI) {
		if step := handover.Reclaim(p); step.Name != "" {
			return step, nil
		}
	}
	switch side := p.Authority(); {
	case side == "" || p.UnderWay():
	case p.Kind == pair.MachineSet && side == pair.CAPI:
		return restoreSet(p, clock) // mapi-machine does the same for its own.
	case p.Kind == pair.Machine && p.Held(side):
		return restoreMachine(p, clock)
	}
	return plan.Step{}, nil
}

// dropHeldCopy removes what was deleted while it was held, unless it is in charge. That deletion is never forwarded.
func dropHeldCopy(p *pair.Pair) plan.Step {
	for _, side := range pair.Sides {
		if obj := p.On(side); pair.Deleting(obj) && role.Held(obj) && (p.Authority() != side || side == pair.CAPI && role.Of(obj).Mirrored()) {
			return removeMirror(p, side)
		}
	}
	if p.Kind == pair.Machine && pair.Deleting(p.Infra) && role.Held(p.Infra) && !pair.Deleting(p.CAPI) {
		return plan.Step{Name: stepRemoveMirror, Side: pair.CAPI, Writes: []plan.Write{{Verb: plan.Remove, Before: p.Infra}}}
	}
	return plan.Step{}
}

func restoreSet(p *pair.Pair, clock patience) (plan.Step, error) {
	step, members := plan.Admit(p)
	if len(step.Writes) > 0 && pair.Present(p.CAPI) {
		return step, nil
	} else if !p.Held(pair.CAPI) {
		return plan.Step{}, nil
	}
	// A member that Cluster API has yet to see would be launched again.
	back := lo.CountBy(members, func(member client.Object) bool {
		return meta.FindStatusCondition(member.(*clusterv1.Machine).Status.Conditions, clusterv1.PausedCondition) != nil
	})
	if back >= int(pair.Replicas(p.CAPI)) || pair.Deleting(p.CAPI) || clock.isOver(p.CAPI, members...) {
		return plan.Lift(p, false)
	}
	if p.MAPI == nil {
		return held(membership.WhyHeld(int(pair.Replicas(p.CAPI)), clock.wait)), nil
	}
	return plan.Step{}, nil // Its members need its mirror meanwhile.
}

func restoreMachine(p *pair.Pair, clock patience) (plan.Step, error) {
	side := p.Authority()
	authority := p.On(side)
	turnedAway := pair.Shielded(authority) || p.Set == nil && p.ActiveRival(side, authority) != ""
	switch {
	case pair.Deleting(authority):
		return plan.Lift(p, false)
	case p.Infra == nil && side == pair.CAPI:
		return held(fmt.Sprintf("This Machine has been restored, and waits for its %s %s", p.InfraKind().Name, pair.InfraRef(p.CAPI).Name)), nil
	case p.HasOwningSet() || p.Recorded == "":
	case p.Set != nil && p.Set.Authority() != "":
		switch applicant := p.On(p.Set.Authority()); {
		case applicant == nil:
			return apply(p), nil
		case membership.SetOf(applicant) != p.Set.Name:
			return plan.Step{Name: stepHeld, WaitingFor: "a place in its set"}, nil
		}
	case !clock.isOver(authority):
		return held(fmt.Sprintf("This Machine has been restored, and waits up to %s for its set %s", clock.wait, p.Recorded)), nil
	default:
		turnedAway = p.ActiveRival(side, authority) != ""
	}
	// Its set has said no on the other side.
	turnedAway = turnedAway || side == pair.CAPI && role.Surplus(p.MAPI) || side == pair.MAPI && pair.Shielded(p.CAPI) && role.Held(p.CAPI)
	if turnedAway && side == pair.CAPI && pair.ProviderID(authority) == "" {
		return held("This Machine has been restored without an instance, and its set has no place for it. It would launch one, so it stays paused: delete it"), nil
	}
	return plan.Lift(p, turnedAway)
}

// apply creates a held Machine's mirror, which is what its set on the other side can give a place to.
func apply(p *pair.Pair) plan.Step {
	step, err := plan.Carry(p, p.Set.Authority(), false)
	if err != nil {
		return held(fmt.Sprintf("This Machine has been restored, but its set cannot count it without a mirror: %v", err))
	}
	return step
}

const stepHeld = "Held"

func held(why string) plan.Step {
	return plan.Step{Name: stepHeld, WaitingFor: why, Events: []plan.Event{{Type: corev1.EventTypeNormal, Reason: membership.ReasonHeld, Message: why, Lasting: true}}}
}

// inRestore reports whether time, or an object of another name, may end the pair's hold.
func (r *reconciler) inRestore(p *pair.Pair) bool {
	side := p.Authority()
	return side != "" && p.Held(side) && (p.Kind == pair.MachineSet || !patience{r.started(), time.Now(), r.restoreWait + whileHeld}.isOver(p.On(side)))
}

// applying recognises a restored Machine that no set has answered yet.
func applying(machine client.Object) bool {
	return role.Held(machine) && metav1.GetControllerOfNoCopy(machine) == nil
}

// readApplicants reads the members of a set under Cluster API, if it may have places to give.
func (d *decider) readApplicants(ctx context.Context, p *pair.Pair) error {
	if p.Kind != pair.MachineSet || p.Members != nil || p.Authority() != pair.CAPI {
		return nil
	}
	orphans, err := pair.List(ctx, d.driver.Client, pair.Machine.NewList(pair.CAPI), p.Facts.CAPINamespace, p.Selector(pair.CAPI),
		client.MatchingFields{membership.ControllerIndex: membership.NoController}, client.UnsafeDisableDeepCopy)
	if err != nil || !p.Held(pair.CAPI) && !slices.ContainsFunc(orphans, applying) {
		return err
	}
	return p.ReadIndexedMembers(ctx, d.driver.Client)
}
