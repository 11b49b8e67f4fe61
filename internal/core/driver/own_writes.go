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

// recentWrites holds the resourceVersion of each write until the cache has shown it. Safety does not depend on it: it
// saves the requests that would be spent on redoing a step, only to meet a conflict.
type recentWrites struct{ versions sync.Map }

type writtenKey struct {
	kind reflect.Type
	client.ObjectKey
}

func (r *recentWrites) note(w plan.Write) {
	if w.After != nil && w.Verb != plan.Ensure {
		r.versions.Store(writtenKey{reflect.TypeOf(w.After), client.ObjectKeyFromObject(w.After)}, w.After.GetResourceVersion())
	}
}

// caughtUpReader reads from the cache, or live where the cache is known to be behind. What it returns shares memory
// with the cache, which is sound because observed objects are never modified.
type caughtUpReader struct {
	client.Reader
	live   client.Reader
	recent *recentWrites
}

func (r caughtUpReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	err := r.Reader.Get(ctx, key, obj, append(options, client.UnsafeDisableDeepCopy)...)
	id := writtenKey{reflect.TypeOf(obj), key}
	written, pending := r.recent.versions.Load(id)
	if !pending || client.IgnoreNotFound(err) != nil {
		return err
	}
	if order, invalid := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), written.(string)); err == nil && (invalid != nil || order >= 0) {
		r.recent.versions.CompareAndDelete(id, written)
		return nil
	}
	reflect.ValueOf(obj).Elem().SetZero()
	if err = r.live.Get(ctx, key, obj, options...); apierrors.IsNotFound(err) {
		r.recent.versions.CompareAndDelete(id, written)
	}
	return err
}
