package history

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Recorder keeps a History for each subject.
//
// It watches etcd rather than the API server. That gives one order across all kinds, and no gap when the server restarts.
type Recorder struct {
	etcd    etcd
	decoder runtime.Decoder

	mu       sync.Mutex
	subjects map[string]*History
	revision int64
	err      error
}

// Record records from now until the context ends. The scheme must know the kinds of both APIs.
func Record(ctx context.Context, etcdURL string, scheme *runtime.Scheme) (*Recorder, error) {
	r := &Recorder{etcd: etcd{etcdURL}, decoder: serializer.NewCodecFactory(scheme).UniversalDeserializer(), subjects: map[string]*History{}}
	revision, err := r.etcd.revision(ctx)
	if err != nil {
		return nil, err
	}
	r.revision = revision
	go func() {
		err := r.etcd.watch(ctx, revision+1, r.store)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = fmt.Errorf("the record ends at revision %d: %w", r.revision, err)
	}()
	return r, nil
}

func (r *Recorder) store(change change) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if subject := SubjectIn(string(change.Current.Key)); subject != "" {
		if err := r.decodeInto(r.of(subject), change); err != nil {
			return fmt.Errorf("decoding %s: %w", change.Current.Key, err)
		}
	}
	r.revision = change.Current.Revision
	return nil
}

func (r *Recorder) decodeInto(h *History, change change) error {
	value, gone := change.Current.Value, change.Type == "DELETE"
	if gone {
		value = change.Previous.Value
	}
	stored, err := runtime.Decode(r.decoder, value)
	if err != nil {
		return err
	}
	revision, now := change.Current.Revision, time.Now()
	if e, is := stored.(*corev1.Event); is && !gone {
		h.Events = append(h.Events, Event{revision, now, Key{e.InvolvedObject.Kind, e.InvolvedObject.Name}, e.Type, e.Reason, e.Message})
	} else if o := summarize(stored.(metav1.Object)); o.Side != "" {
		o.Revision, o.Time, o.Gone = revision, now, gone
		h.Changes = append(h.Changes, o)
	}
	return nil
}

func (r *Recorder) of(subject string) *History {
	if r.subjects[subject] == nil {
		r.subjects[subject] = &History{}
	}
	return r.subjects[subject]
}

// Add appends to a subject's history what etcd does not show, such as who made a change.
func (r *Recorder) Add(subject string, add func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	add(r.of(subject))
}

// History returns what has been recorded of a subject so far. Its slices are not to be changed.
func (r *Recorder) History(subject string) *History {
	r.mu.Lock()
	defer r.mu.Unlock()
	return new(*r.of(subject))
}

// CatchUp returns once the record has all that was stored before the call.
func (r *Recorder) CatchUp(ctx context.Context) error {
	revision, err := r.etcd.revision(ctx)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.revision >= revision, r.err
	})
}
