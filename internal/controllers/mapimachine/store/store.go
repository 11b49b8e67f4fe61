// Package store is how the lifecycle controllers write to the cluster: patches that hold only if the object is
// unchanged, and a memory of them, so that no pass works from a cache that has not caught up.
package store

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// ErrOutdated ends a pass that has found its object changed.
var ErrOutdated = errors.New("the object has changed")

const (
	// memory bounds how long a write holds back passes. After that, preconditions still refuse what is stale.
	memory = 10 * time.Second
	// fallback is for an outdated pass. The watch brings the newer object much sooner.
	fallback = time.Second
	// maxNote is the API server's limit for an Event's message.
	maxNote = 1024
)

// Store reads from the cache unless asked otherwise.
type Store struct {
	client.Client
	Live client.Reader

	limits  Limits
	events  events.EventRecorder
	written *cache.Expiring
}

// Limits tells what the cluster can store at the moment.
type Limits func(context.Context) (release.Limits, error)

// New takes a manager's client, API reader and recorder.
func New(cached client.Client, live client.Reader, limits Limits, recorder events.EventRecorder) *Store {
	return &Store{Client: cached, Live: live, limits: limits, events: recorder, written: cache.NewExpiring()}
}

// Pass works on an object and then saves its status, unless it is or turns out to be outdated.
func (s *Store) Pass(ctx context.Context, stored client.Object, run, saveStatus func(context.Context) error) error {
	if s.Lags(stored) {
		return ErrOutdated
	}
	err := run(ctx)
	if errors.Is(err, ErrOutdated) {
		return err
	}
	return errors.Join(err, saveStatus(ctx))
}

// Lags reports whether obj is older than what this process last wrote to it.
func (s *Store) Lags(obj client.Object) bool {
	version, ok := s.written.Get(obj.GetUID())
	if !ok {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), version.(string))
	return err == nil && order < 0
}

// Save stores how after's spec and metadata differ from before's, and leaves the reply in after.
func (s *Store) Save(ctx context.Context, before, after client.Object) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return s.note(before, after, s.Patch(ctx, after, mapi.Conditional(before)))
}

// SaveStatus is Save for the status.
func (s *Store) SaveStatus(ctx context.Context, before, after client.Object) error {
	limits, err := s.limits(ctx)
	if err != nil {
		return err
	}
	err = s.note(before, after, mapi.PatchStatus(ctx, s.Client, limits, before, after))
	if mapi.Rejected(err) {
		s.Event(before, corev1.EventTypeWarning, mapi.ReasonWriteRejected, "mapi-machine cannot store the status: "+err.Error())
	}
	// Our only write that ends Migrating is a rollback.
	if err == nil && mapi.StateOf(before).Authority == mapi.Migrating && mapi.StateOf(after).Authority == mapi.MachineAPI {
		s.Event(after, corev1.EventTypeWarning, "HandoverRolledBack", "MachineAPI stays in charge: "+mapi.WhyAbandoned)
	}
	return err
}

// TryStatus is SaveStatus as a dry run.
func (s *Store) TryStatus(ctx context.Context, before, after client.Object) error {
	return s.note(before, before, s.Status().Patch(ctx, after, client.MergeFrom(before), client.DryRunAll))
}

func (s *Store) note(before, after client.Object, err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ErrOutdated
	}
	if err == nil && after.GetResourceVersion() != before.GetResourceVersion() {
		s.written.Set(after.GetUID(), after.GetResourceVersion(), memory)
	}
	return err
}

// Event records an Event in the background.
func (s *Store) Event(obj client.Object, kind, reason, message string) {
	if len(message) > maxNote {
		message = strings.ToValidUTF8(message[:maxNote-3], "") + "..."
	}
	s.events.Eventf(obj.DeepCopyObject(), nil, kind, reason, reason, "%s", message)
}

// Timer collects a pass's wishes to run again. The earliest wins.
type Timer struct{ after time.Duration }

// After asks for another pass within d, if d is positive.
func (t *Timer) After(d time.Duration) {
	if d > 0 && (t.after == 0 || d < t.after) {
		t.after = d
	}
}

// Result turns the end of a pass into the answer to its queue.
func (t *Timer) Result(err error) (reconcile.Result, error) {
	if errors.Is(err, ErrOutdated) {
		t.After(fallback)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: t.after}, nil
}
