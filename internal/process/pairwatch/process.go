// Package pairwatch connects pairs to controller-runtime for sync and migrate: caches, indexes and watches.
package pairwatch

import (
	"context"

	"k8s.io/utils/clock"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/internal/process/secrets"
)

// Shared is what the controllers of one process have in common.
type Shared struct {
	Options process.Options
	Driver  *pair.Driver
	Leases  *Leases
	Secrets *secrets.Cache

	manager ctrl.Manager
	crds    *schemas.Cache
}

// Process describes a program that works on pairs.
func Process(name string, setup func(ctrl.Manager, *Shared) error) process.Process {
	return process.Process{
		Name: name, UsesCAPI: true, AddToScheme: cluster.AddToScheme, Cache: cacheBothSides, Requires: prerequisites,
		Setup: func(ctx context.Context, mgr ctrl.Manager, options process.Options) error {
			shared, err := newShared(ctx, mgr, name, options)
			if err != nil {
				return err
			}
			return setup(mgr, shared)
		},
	}
}

// WithSecretsOfBothSides widens the process's watch on Secrets to the Cluster API namespace.
func WithSecretsOfBothSides(program process.Process) process.Process {
	program.Cache = func(options process.Options, caches *cache.Options) {
		cacheBothSides(options, caches)
		caches.ByObject[secrets.Metadata()] = cache.ByObject{
			Namespaces: map[string]cache.Config{options.MAPINamespace: {}, options.CAPINamespace: {}},
		}
	}
	return program
}

func newShared(ctx context.Context, mgr ctrl.Manager, name string, options process.Options) (*Shared, error) {
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return nil, err
	}
	leases, err := watchLeases(ctx, mgr.GetCache())
	if err != nil {
		return nil, err
	}
	secretCache := secrets.NewCache(mgr.GetCache(), mgr.GetAPIReader())
	crds := schemas.NewCache(mgr.GetCache(), mgr.GetAPIReader(), schemas.OfBoth)
	limits := cluster.NewLimits(crds.Limits, mgr.GetClient(), options.CAPINamespace, clock.RealClock{})
	return &Shared{manager: mgr, crds: crds, Options: options, Leases: leases, Secrets: secretCache, Driver: &pair.Driver{
		Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Component: "machine-handover-" + name,
		Cluster: cluster.Source{
			Reader: mgr.GetClient(), Secret: secretCache.Get, Limits: limits.Get,
			MAPINamespace: options.MAPINamespace, CAPINamespace: options.CAPINamespace,
		},
	}}, nil
}

func cacheBothSides(options process.Options, caches *cache.Options) {
	if caches.ByObject == nil {
		caches.ByObject = map[client.Object]cache.ByObject{}
	}
	objects := []client.Object{&clusterv1.Cluster{}, pair.NewInfraCluster()}
	for _, kind := range pair.Kinds {
		objects = append(objects, kind.New(pair.CAPI), kind.NewInfra())
	}
	for _, obj := range objects {
		caches.ByObject[obj] = cache.ByObject{Namespaces: map[string]cache.Config{options.CAPINamespace: {}}}
	}
}

func prerequisites(options process.Options) []process.Prerequisite {
	const wayOut = "OpenShift's Cluster API operator installs it once the feature gate MachineAPIMigration is on"
	required := process.MachineAPI()
	for _, resource := range []string{"clusters", "machinesets", "machines"} {
		required = append(required, process.CRD(clusterv1.GroupVersion.WithResource(resource), wayOut))
	}
	for _, resource := range []string{"awsclusters", "awsmachinetemplates", "awsmachines"} {
		required = append(required, process.CRD(awsv1.GroupVersion.WithResource(resource), wayOut))
	}
	return append(required, func(ctx context.Context, c client.Client) error {
		facts, err := cluster.Source{Reader: c, MAPINamespace: options.MAPINamespace, CAPINamespace: options.CAPINamespace}.Load(ctx)
		if err != nil || facts.Cluster != nil {
			return err
		}
		return facts.MissingCluster()
	})
}
