package process

import (
	configv1 "github.com/openshift/api/config/v1"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
)

func (p Process) cacheOptions(options Options) cache.Options {
	caches := cache.Options{
		DefaultNamespaces: map[string]cache.Config{options.MAPINamespace: {}},
		DefaultTransform:  cache.TransformStripManagedFields(),
	}
	if p.Cache != nil {
		p.Cache(options, &caches)
	}
	// Every pass reads these, and none changes them. A cache that is limited to namespaces ignores a reader's own wish
	// to go without a copy of what is in no namespace.
	caches.ByObject = lo.Assign(caches.ByObject, map[client.Object]cache.ByObject{
		&configv1.Infrastructure{}: {UnsafeDisableDeepCopy: new(true)},
		schemas.Metadata():         {UnsafeDisableDeepCopy: new(true), Transform: schemas.Strip},
	})
	return caches
}
