package fleet

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
)

// cache is a client.Reader that lists a kind in a namespace the first time it is asked for it. What it returns shares
// memory with what it holds, and must not be modified.
//
// controller-runtime's cache would need the right to watch even for one look, and waits instead of failing when it is
// refused.
type cache struct {
	client   client.WithWatch
	watching bool
	lifetime <-chan struct{}
	changed  chan struct{}
	secrets  sync.Map

	mu     sync.Mutex
	stores map[storeKey]*store
}

type storeKey struct {
	kind      schema.GroupVersionKind
	namespace string
}

func newCache(c client.WithWatch, watching bool) *cache {
	return &cache{client: c, watching: watching, changed: make(chan struct{}, 1), stores: map[storeKey]*store{}}
}

func (c *cache) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	s, err := c.storeFor(ctx, into, key.Namespace)
	if err != nil {
		return err
	}
	found, exists, _ := s.GetByKey(toolscache.NewObjectName(key.Namespace, key.Name).String())
	if !exists {
		return apierrors.NewNotFound(schema.GroupResource{Resource: reflect.TypeOf(into).Elem().Name()}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found).Elem())
	return nil
}

func (c *cache) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	asked := (&client.ListOptions{LabelSelector: labels.Everything()}).ApplyOptions(options)
	if asked.FieldSelector != nil {
		return errors.New("the plugin's cache has no field indexes")
	}
	s, err := c.storeFor(ctx, into, asked.Namespace)
	if err != nil {
		return err
	}
	return meta.SetList(into, s.matching(asked.LabelSelector))
}

func (c *cache) storeFor(ctx context.Context, example runtime.Object, namespace string) (*store, error) {
	kind, err := c.client.GroupVersionKindFor(example)
	if err != nil {
		return nil, err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List") + "List"
	key := storeKey{kind, namespace}

	c.mu.Lock()
	defer c.mu.Unlock()
	if s, known := c.stores[key]; known {
		return s, s.unavailable
	}
	empty, err := c.client.Scheme().New(kind)
	if err != nil {
		return nil, err
	}
	s := &store{Indexer: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, bySet), owner: c, empty: empty.(client.ObjectList), namespace: namespace}
	switch err := pager.New(s.list).EachListItem(ctx, metav1.ListOptions{}, func(obj runtime.Object) error { return s.Add(obj) }); {
	case meta.IsNoMatchError(err), apierrors.IsForbidden(err):
		s.unavailable = err
	case err != nil:
		return nil, err
	case c.watching:
		go s.follow(wait.ContextForChannel(c.lifetime))
	}
	c.stores[key] = s
	return s, s.unavailable
}

func (c *cache) notify() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Trouble returns why a watched fleet is out of date, or nil.
func (f *Fleet) Trouble() error {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	for _, s := range f.cache.stores {
		if err := s.trouble.Load(); s.unavailable == nil && err != nil && *err != nil {
			return *err
		}
	}
	return nil
}

// secret reads each Secret once, and by name: the plugin has no business with the others.
func (c *cache) secret(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	known, _ := c.secrets.LoadOrStore(key, sync.OnceValues(func() (*corev1.Secret, error) {
		secret := &corev1.Secret{}
		return secret, retry.OnError(retry.DefaultBackoff, cluster.IsPassing, func() error { return c.client.Get(ctx, key, secret) })
	}))
	secret, err := known.(func() (*corev1.Secret, error))()
	if cluster.IsPassing(err) {
		c.secrets.Delete(key)
	}
	return secret, err
}

// Await returns after a change or a second, but never so soon that a busy fleet keeps the caller spinning.
func (f *Fleet) Await(ctx context.Context) {
	const batch, tick = 50 * time.Millisecond, time.Second
	select {
	case <-ctx.Done():
	case <-time.After(tick):
	case <-f.cache.changed:
		time.Sleep(batch)
	}
}
