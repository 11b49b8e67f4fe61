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
	"k8s.io/apimachinery/pkg/runtime/schema"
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
}

func newEvents(body io.ReadCloser, example runtime.Object) *events {
	return &events{body: body, stream: jsontext.NewDecoder(body, asKubernetes), example: example}
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	next := event{Object: payload{obj: reflect.New(reflect.TypeOf(e.example).Elem()).Interface().(runtime.Object)}}
	next.Object.of = &next.Type
	err := json.UnmarshalDecode(e.stream, &next)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.ErrUnexpectedEOF // Only the bare error lets the watch resume where it was.
	}
	return next.Type, next.Object.obj, err
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object payload         `json:"object"`
}

// payload is decoded straight from the stream. The API server sends an event's type first.
type payload struct {
	of  *watch.EventType
	obj runtime.Object
}

func (p *payload) UnmarshalJSONFrom(stream *jsontext.Decoder) error {
	switch *p.of {
	case "":
		return errors.New("a watch event's object comes before its type")
	case watch.Error:
		p.obj = &metav1.Status{}
	}
	defer p.obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return json.UnmarshalDecode(stream, p.obj)
}

func (e *events) Close() { _ = e.body.Close() }
