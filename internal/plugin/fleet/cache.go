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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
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

	mu      sync.Mutex
	stores  map[storeKey]*store
	secrets map[client.ObjectKey]func() (*corev1.Secret, error)
}

type storeKey struct {
	kind      schema.GroupVersionKind
	namespace string
}

func newCache(c client.WithWatch, watching bool) *cache {
	return &cache{
		client: c, watching: watching, changed: make(chan struct{}, 1),
		stores: map[storeKey]*store{}, secrets: map[client.ObjectKey]func() (*corev1.Secret, error){},
	}
}

func (c *cache) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	s, err := c.storeFor(ctx, into, key.Namespace)
	if err != nil {
		return err
	}
	found := s.get(key.Name)
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{Group: s.kind.Group, Resource: s.kind.Kind}, key.Name)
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
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	key := storeKey{kind, namespace}

	c.mu.Lock()
	defer c.mu.Unlock()
	if s, known := c.stores[key]; known {
		return s, s.unavailable
	}
	s := &store{storeKey: key, client: c.client, notify: c.notify}
	version, err := s.list(ctx)
	switch {
	case meta.IsNoMatchError(err), apierrors.IsForbidden(err):
		s.unavailable = err
	case err != nil:
		return nil, err
	case c.watching:
		go s.follow(wait.ContextForChannel(c.lifetime), version)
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

// trouble returns why some kind is not being kept up to date, or nil.
func (c *cache) trouble() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.stores {
		if err := s.trouble.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// secret reads each Secret once, and by name: the plugin has no business with the others.
func (c *cache) secret(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	c.mu.Lock()
	if c.secrets[key] == nil {
		c.secrets[key] = sync.OnceValues(func() (*corev1.Secret, error) {
			secret := &corev1.Secret{}
			return secret, retry.OnError(retry.DefaultBackoff, cluster.IsPassing, func() error { return c.client.Get(ctx, key, secret) })
		})
	}
	read := c.secrets[key]
	c.mu.Unlock()
	secret, err := read()
	if cluster.IsPassing(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.secrets, key)
	}
	return secret, err
}

// await returns after a change or a second, but never so soon that a busy fleet keeps the caller spinning.
func (c *cache) await(ctx context.Context) {
	const batch, tick = 50 * time.Millisecond, time.Second
	select {
	case <-ctx.Done():
	case <-time.After(tick):
	case <-c.changed:
		time.Sleep(batch)
	}
}
