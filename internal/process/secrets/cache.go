// Package secrets reads Secrets without keeping every Secret of a namespace in memory.
package secrets

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cache holds the content of only those Secrets that were asked for. A watch on metadata tells it when one changes.
type Cache struct {
	watched, live client.Reader
	secrets       sync.Map
}

// NewCache takes a manager's cache and its API reader.
func NewCache(watched, live client.Reader) *Cache {
	return &Cache{watched: watched, live: live}
}

// Metadata returns the empty object with which to watch Secrets.
func Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// Get returns a copy of the Secret that is at least as new as the watch.
func (c *Cache) Get(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	current := Metadata()
	if err := c.watched.Get(ctx, key, current); err != nil {
		if apierrors.IsNotFound(err) {
			c.secrets.Delete(key)
			return nil, apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
		}
		return nil, err
	}

	kept, _ := c.secrets.Load(key)
	secret, _ := kept.(*corev1.Secret)
	if secret == nil || secret.ResourceVersion != current.ResourceVersion {
		secret = &corev1.Secret{}
		if err := c.live.Get(ctx, key, secret); err != nil {
			return nil, err
		}
		c.secrets.Store(key, secret)
	}
	return secret.DeepCopy(), nil
}
