package driver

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
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

const (
	maxNamePrefix = 200
	eventTimeout  = 10 * time.Second
)

func subjectOf(p *pair.Pair) client.Object { return cmp.Or(p.MAPI, p.CAPI) }

// ReportRejection quotes the API server in an Event, if the error is its refusal of a write.
func (d *Driver) ReportRejection(ctx context.Context, p *pair.Pair, what string, err error) {
	if mapi.Rejected(err) && subjectOf(p) != nil {
		event := plan.Warning(mapi.ReasonWriteRejected, fmt.Sprintf("%s: %v", what, err))
		event.Lasting = true
		d.record(ctx, p, []plan.Event{event})
	}
}

// record is best effort, and holds up no handover: these Events repeat what conditions and logs say.
func (d *Driver) record(ctx context.Context, p *pair.Pair, events []plan.Event) {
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
func (d *Driver) createEvent(ctx context.Context, subject client.Object, event plan.Event) error {
	ref, err := reference.GetReference(d.Client.Scheme(), subject)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(string(subject.GetUID()) + event.Reason + event.Message))
	name := fmt.Sprintf("%s.%x", namePrefix(ref.Name), sum[:8])

	now := metav1.Now()
	create := func() error {
		return d.Client.Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: subject.GetNamespace(), Name: name},
			InvolvedObject: *ref, Type: event.Type, Reason: event.Reason, Message: event.Message,
			Source: corev1.EventSource{Component: d.Component}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
		})
	}
	// Most Events are new. A lasting one seldom is, and a fleet at rest must not even try to write.
	if !event.Lasting {
		err = create()
	}
	if event.Lasting || apierrors.IsAlreadyExists(err) {
		var existing client.Object
		switch existing, err = pair.Get(ctx, d.Live, subject.GetNamespace(), name, &corev1.Event{}); {
		case err != nil:
		case existing == nil:
			err = client.IgnoreAlreadyExists(create())
		case !event.Lasting:
			repeated := existing.(*corev1.Event).DeepCopy()
			repeated.Count++
			repeated.LastTimestamp = now
			err = d.Client.Patch(ctx, repeated, client.MergeFrom(existing))
		}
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
