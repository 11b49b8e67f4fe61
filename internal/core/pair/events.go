package pair

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/reference"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
)

// Reasons of the Events that report lost edits.
const (
	ReasonEditUndone   = "EditUndone"
	ReasonEditConflict = "EditConflict"
)

const (
	maxValueLength = 2000
	maxNamePrefix  = 200
	eventTimeout   = 10 * time.Second
)

// Event is recorded on the pair's Machine API object, or on the other if there is none.
type Event struct {
	Type, Reason, Message string
	// Lasting marks an Event about a state rather than an occurrence. It is recorded even by a step without writes,
	// and not again while it exists.
	Lasting bool
}

// Warning returns an Event of that type.
func Warning(reason, message string) Event {
	return Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message}
}

func (d *Driver) reportLoss(ctx context.Context, p *Pair, into Side, loss merge.Loss) error {
	other := mapi.Other(into)
	event := Warning(ReasonEditUndone, fmt.Sprintf("Undid an edit to the %s mirror: %s was %s and is now %s. Make the edit on the %s %s",
		into, loss.Path, describe(loss.Lost), describe(loss.Kept), other, p.Kind))
	if loss.Conflict {
		event = Warning(ReasonEditConflict, fmt.Sprintf("Both sides changed %s: kept %s from %s, the target, and dropped %s from %s",
			loss.Path, describe(loss.Kept), into, describe(loss.Lost), other))
	}
	if err := d.createEvent(ctx, subjectOf(p), event); err != nil {
		return fmt.Errorf("reporting a lost edit to %s: %w", loss.Path, err)
	}
	return nil
}

// DescribeEdits lists the edits to a mirror that the step would undo, or returns "".
func (s Step) DescribeEdits() string {
	var edits []string
	for _, w := range s.Writes {
		for _, loss := range w.Losses {
			edits = append(edits, fmt.Sprintf("%s is %s instead of %s", loss.Path, describe(loss.Lost), describe(loss.Kept)))
		}
	}
	if len(edits) == 0 {
		return ""
	}
	return describe(strings.Join(edits, ", "))
}

func describe(value string) string {
	if len(value) > maxValueLength {
		return strings.ToValidUTF8(value[:maxValueLength], "") + "..."
	}
	return cmp.Or(value, "unset")
}

func subjectOf(p *Pair) client.Object { return cmp.Or(p.MAPI, p.CAPI) }

// record is best effort, and holds up no handover: these Events repeat what conditions and logs say.
func (d *Driver) record(ctx context.Context, p *Pair, events []Event) {
	subject := subjectOf(p)
	for _, event := range events {
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventTimeout)
			defer cancel()
			if err := d.createEvent(ctx, subject, event); err != nil {
				ctrl.LoggerFrom(ctx).Error(err, "Cannot record an Event", "reason", event.Reason)
			}
		}()
	}
}

// createEvent is synchronous, unlike client-go's recorder, which drops what is queued in a crash. The name is derived
// from the content, so a repeat raises the count of the same Event.
func (d *Driver) createEvent(ctx context.Context, subject client.Object, event Event) error {
	ref, err := reference.GetReference(d.Client.Scheme(), subject)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(string(subject.GetUID()) + event.Reason + event.Message))
	name := fmt.Sprintf("%s.%x", namePrefix(ref.Name), sum[:8])

	existing, err := get(ctx, d.Live, subject.GetNamespace(), name, &corev1.Event{})
	now := metav1.Now()
	switch {
	case err != nil:
		return err
	case existing == nil:
		err = client.IgnoreAlreadyExists(d.Client.Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: subject.GetNamespace(), Name: name},
			InvolvedObject: *ref, Type: event.Type, Reason: event.Reason, Message: event.Message,
			Source: corev1.EventSource{Component: d.Component}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}))
	case !event.Lasting:
		repeated := existing.(*corev1.Event).DeepCopy()
		repeated.Count++
		repeated.LastTimestamp = now
		err = d.Client.Patch(ctx, repeated, client.MergeFrom(existing))
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}

// namePrefix returns as much of a name as leaves room for a suffix.
func namePrefix(name string) string {
	return strings.TrimRight(name[:min(len(name), maxNamePrefix)], ".-")
}
