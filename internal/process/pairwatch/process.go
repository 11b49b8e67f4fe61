// Package pairwatch connects pairs to controller-runtime for sync and migrate: caches, indexes and watches.
package pairwatch

import (
	"context"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/secrets"
)

// Watches is what the controllers of one process have in common.
type Watches struct {
	Options process.Options
	Driver  *driver.Driver
	Leases  *Leases
	Secrets *secrets.Cache

	manager ctrl.Manager
	crds    *schemas.Cache
}

// Process describes a program that works on pairs.
func Process(name string, p platform.Platform, setup func(ctrl.Manager, *Watches) error) process.Process {
	return process.Process{
		Name: name, UsesCAPI: true,
		AddToScheme: func(scheme *runtime.Scheme) error { return cluster.AddToScheme(scheme, p) },
		Cache: func(options process.Options, caches *cache.Options) {
			cacheBothSides(mapi.Actor(name), p, options, caches)
		},
		Requires: func(options process.Options) []process.Prerequisite { return prerequisites(p, options) },
		Setup: func(ctx context.Context, mgr ctrl.Manager, options process.Options) error {
			watches, err := newWatches(ctx, mgr, name, p, options)
			if err != nil {
				return err
			}
			return setup(mgr, watches)
		},
	}
}

func newWatches(ctx context.Context, mgr ctrl.Manager, name string, p platform.Platform, options process.Options) (*Watches, error) {
	if err := addIndexes(ctx, mgr.GetFieldIndexer(), p); err != nil {
		return nil, err
	}
	leases, err := watchLeases(ctx, mgr.GetCache())
	if err != nil {
		return nil, err
	}
	secretCache := secrets.NewCache(mgr.GetCache(), mgr.GetAPIReader())
	crds := schemas.NewCache(mgr.GetCache(), mgr.GetAPIReader(), schemas.OfBoth)
	limits := cluster.NewLimits(crds.Limits, func(ctx context.Context) (bool, error) {
		return cluster.TaintsAllowed(ctx, mgr.GetClient(), p.Provider(), options.CAPINamespace)
	}, clock.RealClock{})
	return &Watches{manager: mgr, crds: crds, Options: options, Leases: leases, Secrets: secretCache, Driver: &driver.Driver{
		Client: mgr.GetClient(), Live: process.Live{Reader: mgr.GetAPIReader()}, Component: "machine-handover-" + name,
		Cluster: cluster.Source{
			Platform: p, Reader: mgr.GetClient(), Secret: secretCache.Get, Limits: limits.Get,
			MAPINamespace: options.MAPINamespace, CAPINamespace: options.CAPINamespace,
		},
	}}, nil
}

// keepRequester keeps the managed fields that say which tool made a request.
func keepRequester(obj any) (any, error) {
	if stored, is := obj.(metav1.Object); is {
		history.TrimManagedFields(stored)
	}
	return obj, nil
}

func cacheBothSides(actor mapi.Actor, p platform.Platform, options process.Options, caches *cache.Options) {
	// Each kind gets a map of its own, since controller-runtime writes its defaults into it.
	in := func(namespace string) map[string]cache.Config { return map[string]cache.Config{namespace: {}} }
	caches.ByObject = map[client.Object]cache.ByObject{&clusterv1.Cluster{}: {Namespaces: in(options.CAPINamespace)}, p.Provider().Cluster.New(): {Namespaces: in(options.CAPINamespace)}}
	for _, kind := range pair.Kinds {
		caches.ByObject[kind.New(pair.MAPI)] = cache.ByObject{Namespaces: in(options.MAPINamespace), Transform: lo.Ternary(actor == mapi.Migrate, keepRequester, nil)}
		caches.ByObject[kind.New(pair.CAPI)] = cache.ByObject{Namespaces: in(options.CAPINamespace), Transform: lo.Ternary(kind == pair.Machine, keepFieldOwners, nil)}
		caches.ByObject[kind.Infra(p).New()] = cache.ByObject{Namespaces: in(options.CAPINamespace)}
	}
	if actor == mapi.Sync { // It copies user data both ways.
		caches.ByObject[secrets.Metadata()] = cache.ByObject{Namespaces: lo.Assign(in(options.MAPINamespace), in(options.CAPINamespace))}
	}
}

// keepFieldOwners keeps who owns a Cluster API Machine's metadata and spec, since a write that changes one of those
// entries has to send the others along.
func keepFieldOwners(obj any) (any, error) {
	if machine, is := obj.(*clusterv1.Machine); is {
		machine.ManagedFields = slices.DeleteFunc(machine.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Subresource != "" && entry.Operation == metav1.ManagedFieldsOperationUpdate
		})
	}
	return obj, nil
}

func prerequisites(p platform.Platform, options process.Options) []process.Prerequisite {
	const wayOut = "OpenShift's Cluster API operator installs it once the feature gate MachineAPIMigration is on"
	required := process.MachineAPI(p.Provider().Type)
	for _, resource := range []string{"clusters", "machinesets", "machines"} {
		required = append(required, process.CRD(clusterv1.GroupVersion.WithResource(resource), wayOut))
	}
	for _, kind := range []platform.Kind{p.Provider().Cluster, p.Provider().Template, p.Provider().Machine} {
		resource, _ := meta.UnsafeGuessKindToResource(p.Provider().GroupVersion.WithKind(kind.Name))
		required = append(required, process.CRD(resource, wayOut))
	}
	return append(required, func(ctx context.Context, c client.Client) error {
		facts, err := cluster.Source{Platform: p, Reader: c, MAPINamespace: options.MAPINamespace, CAPINamespace: options.CAPINamespace}.Load(ctx)
		if err != nil || facts.Cluster != nil {
			return err
		}
		return facts.MissingCluster()
	})
}
