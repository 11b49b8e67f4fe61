package mirror

import (
	"errors"
	"fmt"
	"reflect"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Reasons of Synchronized=False, beyond those that classify builds from OpenShift's patterns.
const (
	reasonNameClash        = "NameClash"
	reasonAuthorityMissing = "AuthorityMissing"
	reasonEditIgnored      = "EditIgnored"
	reasonInfraMissing     = "FailedToGetCAPIInfraResources"
)

const (
	eventFailure    = "SynchronizationError"
	eventNotAdopted = "NotAdopted"
	eventWarning    = "ConversionWarning"
)

// reasonEditsPending is that of Synchronized=Unknown while a request waits with edits that only the target has.
const reasonEditsPending = "EditsPending"

const stepCopyStatus = "CopyStatus"

// failure is why a pair is not in step.
type failure struct {
	reason string
	cause  error
}

func classify(p *pair.Pair, into pair.Side, err error) *failure {
	from, to := pair.Abbreviation(mapi.Other(into)), pair.Abbreviation(into)
	reason := fmt.Sprintf("FailedToCreate%s%s", to, p.Kind)
	if _, blocked := errors.AsType[*pair.BlockedError](err); blocked {
		reason = fmt.Sprintf("FailedToConvert%s%sTo%s", from, p.Kind, to)
	} else if _, missing := errors.AsType[*pair.MissingInfraError](err); missing {
		reason = reasonInfraMissing
	} else if rejected, is := errors.AsType[*plan.RejectedError](err); is {
		switch isInfra := reflect.TypeOf(rejected.Write.After) == reflect.TypeOf(p.InfraKind().New()); {
		case isInfra && p.Kind == pair.Machine:
			reason = "FailedToUpdateCAPIInfraMachine"
		case isInfra:
			reason = "FailedToUpdateCAPIInfraMachineTemplate"
		case rejected.Write.Before != nil:
			reason = fmt.Sprintf("FailedToUpdate%s%s", to, p.Kind)
		}
	}
	return &failure{reason, err}
}

func reportFailure(p *pair.Pair, f *failure) plan.Step {
	message := f.cause.Error()
	step := copyStatus(p, func(obj client.Object) {
		mapi.SetCondition(obj, mapiv1.Condition{
			Type: mapi.SynchronizedCondition, Status: corev1.ConditionFalse, Severity: mapiv1.ConditionSeverityError,
			Reason: f.reason, Message: message,
		})
	})
	step.WaitingFor = message
	if c := mapi.Condition(p.MAPI, mapi.SynchronizedCondition); writesTo(step, p.MAPI) && (c == nil || c.Message != message) {
		// Others act on this condition, so it must not rest on a stale cache.
		step.Side, step.Events = pair.MAPI, []plan.Event{plan.Warning(eventFailure, message)}
	}
	return step
}

func reportHeld(p *pair.Pair, why string) plan.Step {
	step := copyStatus(p, func(obj client.Object) {
		mapi.SetCondition(obj, mapiv1.Condition{
			Type: mapi.SynchronizedCondition, Status: corev1.ConditionUnknown, Severity: mapiv1.ConditionSeverityInfo, Reason: membership.ReasonHeld, Message: why,
		})
	})
	step.WaitingFor, step.Events = why, held(why).Events
	return step
}

func reportInStep(p *pair.Pair) plan.Step {
	authority := p.Leader()
	mirror := mapi.Other(authority)
	if justRequested(p) {
		return copyStatus(p, func(obj client.Object) {
			if set, isSet := obj.(*mapiv1.MachineSet); isSet {
				set.Status.ObservedGeneration = p.MAPI.(*mapiv1.MachineSet).Status.ObservedGeneration
			}
		})
	}
	if edits := pendingEdits(p); edits != "" {
		return copyStatus(p, func(obj client.Object) {
			// False would end a set's hold on scaling, and refuse the request.
			mapi.SetCondition(obj, mapiv1.Condition{
				Type: mapi.SynchronizedCondition, Status: corev1.ConditionUnknown, Severity: mapiv1.ConditionSeverityInfo, Reason: reasonEditsPending,
				Message: fmt.Sprintf("These edits in %s take effect with the handover: %s", mirror, edits),
			})
		})
	}
	step := copyStatus(p, func(obj client.Object) {
		mapi.SetCondition(obj, mapiv1.Condition{
			Type: mapi.SynchronizedCondition, Status: corev1.ConditionTrue, Reason: mapi.ReasonSynchronized,
			Message: fmt.Sprintf("Successfully synchronized %s %s to %s", pair.Abbreviation(authority), p.Kind, pair.Abbreviation(mirror)),
		})
		// The CRD forbids lowering it here, even for an authority that was created anew.
		mapi.SetSynchronizedGeneration(obj, max(p.On(authority).GetGeneration(), p.State().SynchronizedGeneration))
	})

	// Members would only repeat their set's warnings.
	if p.Set == nil && writesTo(step, p.MAPI) && p.On(authority).GetGeneration() > p.State().SynchronizedGeneration {
		if converted, _ := p.Convert(mirror); len(converted.Findings) > 0 {
			event := plan.Warning(eventWarning, converted.Findings.String())
			event.Lasting = true
			step.Events = []plan.Event{event}
		}
	}
	if set := p.ActiveRival(mirror, p.On(mirror)); set != "" && keys.OwningSet(p.On(mirror)) == nil {
		event := plan.Warning(eventNotAdopted, fmt.Sprintf(
			"The %s set %s selects this Machine's mirror, but does not count it: under %s the Machine is not its member", mirror, set, authority))
		event.Lasting = true
		step.Events = append(step.Events, event)
	}
	return step
}

// pendingEdits describes what only the target has, once migrate has said that the handover does not follow at once.
func pendingEdits(p *pair.Pair) string {
	if !p.State().HasRequest() || !heldUp(p) {
		return ""
	}
	undo, _ := plan.Carry(p, p.State().Requested, false) // The carry that keeps them has just succeeded.
	return undo.DescribeEdits()
}

// justRequested reports whether a request that migrate has yet to answer is the one change since the pair was in step.
// Recording its generation would cost a write and race the Announce, and another is recorded after the commit anyway.
func justRequested(p *pair.Pair) bool {
	answer := mapi.Condition(p.MAPI, mapi.HandoverCondition)
	recorded := p.State().SynchronizedGeneration
	if set, isSet := p.MAPI.(*mapiv1.MachineSet); isSet && p.Leader() == pair.CAPI && recorded == p.CAPI.GetGeneration() {
		recorded = set.Status.ObservedGeneration
	} else if p.Leader() == pair.CAPI {
		return false
	}
	return p.State().HasRequest() && (answer == nil || answer.Reason == mapi.ReasonCompleted) &&
		p.MAPI.GetGeneration() == recorded+1 && mapi.ConditionIs(p.MAPI, mapi.SynchronizedCondition, corev1.ConditionTrue)
}

// copyStatus plans the next status write: the Cluster API mirror's first, and last the Machine API object's, which
// conclude may add to. So Synchronized=True is never ahead of the mirror's status.
func copyStatus(p *pair.Pair, conclude func(client.Object)) plan.Step {
	step := plan.Step{Name: stepCopyStatus}
	mirror := mapi.Other(p.Leader())
	var updated client.Object
	if p.CAPI != nil && safety.Marked(p.On(mirror)) && (p.Kind == pair.MachineSet || p.Infra != nil) {
		object, infra := p.WithStatusCopied(mirror)
		if mirror == pair.MAPI {
			updated = object
			if machine, isMachine := updated.(*mapiv1.Machine); isMachine {
				reportLifecycle(p.CAPI.(*clusterv1.Machine), machine)
				completeHostNames(p.MAPI.(*mapiv1.Machine), machine)
			}
		} else if step.Writes = plan.Diff(plan.PatchStatus, p.CAPI, object); infra != nil {
			step.Writes = append(step.Writes, plan.Diff(plan.PatchStatus, p.Infra, infra)...)
		}
	}
	if len(step.Writes) == 0 {
		if updated == nil {
			updated = pair.Copy(p.MAPI)
		}
		if conclude != nil {
			conclude(updated)
		}
		step.Writes = plan.Diff(plan.PatchStatus, p.MAPI, updated)
	}
	return step
}

func writesTo(step plan.Step, obj client.Object) bool {
	return len(step.Writes) > 0 && step.Writes[0].Before == obj
}
