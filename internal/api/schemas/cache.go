package schemas

import (
	"context"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/pkg/release"
)

// Cache follows a cluster through its upgrades. A watch on the CRDs' metadata tells it when to read one again.
type Cache struct {
	watched, live client.Reader
	resources     []schema.GroupVersionResource

	mu    sync.Mutex
	known map[schema.GroupVersionResource]reading
}

type reading struct {
	uid        types.UID
	generation int64
	lacking    []release.Feature
}

// NewCache takes a manager's cache and its API reader.
func NewCache(watched, live client.Reader, resources []schema.GroupVersionResource) *Cache {
	return &Cache{watched: watched, live: live, resources: resources, known: map[schema.GroupVersionResource]reading{}}
}

// Metadata returns the empty object with which to watch CRDs.
func Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"}}
}

// Strip is the transform for that watch. The annotations of a CRD can hold its whole schema.
func Strip(obj any) (any, error) {
	if crd, is := obj.(*metav1.PartialObjectMetadata); is {
		crd.Labels, crd.Annotations, crd.ManagedFields = nil, nil, nil
	}
	return obj, nil
}

// Changes passes the events after which the Limits may differ.
func (c *Cache) Changes() predicate.Predicate {
	return predicate.And[client.Object](predicate.GenerationChangedPredicate{}, predicate.NewPredicateFuncs(func(crd client.Object) bool {
		return slices.ContainsFunc(c.resources, func(resource schema.GroupVersionResource) bool { return keyOf(resource).Name == crd.GetName() })
	}))
}

// Limits returns what the schemas lack. It makes a request only for a CRD that has changed.
func (c *Cache) Limits(ctx context.Context) (release.Limits, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var limits release.Limits
	for _, resource := range c.resources {
		if err := c.refresh(ctx, resource); err != nil {
			return limits, err
		}
		limits = limits.Without(c.known[resource].lacking...)
	}
	return limits, nil
}

// refresh keeps the last reading of a CRD that is gone: it has no objects left to write to.
func (c *Cache) refresh(ctx context.Context, resource schema.GroupVersionResource) error {
	crd, last := Metadata(), c.known[resource]
	if err := c.watched.Get(ctx, keyOf(resource), crd, client.UnsafeDisableDeepCopy); err != nil || crd.UID == last.uid && crd.Generation == last.generation {
		return client.IgnoreNotFound(err)
	}
	s, err := Read(ctx, c.live, resource)
	if s != nil {
		c.known[resource] = reading{crd.UID, crd.Generation, s.Lacking()}
	}
	return err
}
