package driver

import (
	"context"
	"reflect"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// recentWrites holds the reply to each write until the cache has shown it. Safety does not depend on it: it
// saves the requests that would be spent on redoing a step, only to meet a conflict.
type recentWrites struct{ replies sync.Map }

type writtenKey struct {
	kind reflect.Type
	client.ObjectKey
}

func (r *recentWrites) note(w plan.Write) {
	if w.After != nil && w.Verb != plan.Ensure {
		r.replies.Store(writtenKey{reflect.TypeOf(w.After), client.ObjectKeyFromObject(w.After)}, w.After)
	}
}

// caughtUpReader reads from the cache, but for the replies that it has yet to show. What it returns shares memory with
// them, which is sound because observed objects are never modified.
type caughtUpReader struct {
	client.Reader
	live   client.Reader
	recent *recentWrites
}

func (r caughtUpReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	err := r.Reader.Get(ctx, key, obj, append(options, client.UnsafeDisableDeepCopy)...)
	id := writtenKey{reflect.TypeOf(obj), key}
	written, pending := r.recent.replies.Load(id)
	if !pending || client.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil {
		// Only the server can tell an object that is too new for the cache from one that has gone.
		if err = r.live.Get(ctx, key, obj, options...); apierrors.IsNotFound(err) {
			r.recent.replies.CompareAndDelete(id, written)
		}
		return err
	}
	if order, invalid := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), written.(client.Object).GetResourceVersion()); invalid != nil || order >= 0 {
		r.recent.replies.CompareAndDelete(id, written)
	} else {
		reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(written).Elem())
	}
	return nil
}
