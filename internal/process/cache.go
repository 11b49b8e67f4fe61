package process

import (
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
)

func (p Process) cacheOptions(options Options) cache.Options {
	caches := cache.Options{
		DefaultNamespaces: map[string]cache.Config{options.MAPINamespace: {}},
		DefaultTransform:  cache.TransformStripManagedFields(),
	}
	p.Cache(options, &caches)
	caches.ByObject[schemas.Metadata()] = cache.ByObject{Transform: schemas.Strip}
	return caches
}
