package wire

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type newInformer = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

// informers gives our watch to each custom resource that the cache holds whole, for one namespace.
func (c *connection) informers(options cache.Options) newInformer {
	byType := lo.MapKeys(options.ByObject, func(_ cache.ByObject, obj client.Object) reflect.Type { return reflect.TypeOf(obj) })
	return func(source toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		own := byType[reflect.TypeOf(obj)]
		namespaces := lo.Keys(lo.CoalesceMapOrEmpty(own.Namespaces, options.DefaultNamespaces))
		if r := c.resourceOf(obj); r != nil && len(namespaces) == 1 && own.Label == nil && own.Field == nil {
			source = &toolscache.ListWatch{
				ListWithContextFunc: toolscache.ToListerWithContext(source).ListWithContext, WatchFuncWithContext: r.watch(namespaces[0], obj),
			}
		}
		return toolscache.NewSharedIndexInformer(source, obj, resync, indexers)
	}
}

func (r *resource) watch(namespace string, example runtime.Object) toolscache.WatchFuncWithContext {
	return func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.Watch = true
		body, err := r.request(http.MethodGet, namespace, &options).Stream(ctx)
		if err != nil {
			return nil, err
		}
		return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), newEvents(body, example),
			apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
	}
}

// events is a watch.Decoder.
type events struct {
	body    io.Closer
	stream  *jsontext.Decoder
	example runtime.Object
	// next is reused, so that its buffer is too.
	next struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
}

func newEvents(body io.ReadCloser, example runtime.Object) *events {
	return &events{body: body, stream: jsontext.NewDecoder(body, asKubernetes), example: example}
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	if err := json.UnmarshalDecode(e.stream, &e.next); errors.Is(err, io.ErrUnexpectedEOF) {
		return "", nil, io.ErrUnexpectedEOF // Only the bare error lets the watch resume where it was.
	} else if err != nil {
		return "", nil, err
	}
	var obj runtime.Object = &metav1.Status{}
	if e.next.Type != watch.Error {
		obj = reflect.New(reflect.TypeOf(e.example).Elem()).Interface().(runtime.Object)
	}
	return e.next.Type, obj, decode(e.next.Object, obj)
}

func (e *events) Close() { _ = e.body.Close() }
