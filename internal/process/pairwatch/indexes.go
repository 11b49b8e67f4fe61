package pairwatch

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/platform"
)

const (
	// GeneratedForIndex finds generated templates by their set's name.
	GeneratedForIndex = "generatedFor"

	leaseIndex    = "lease"
	setIndex      = "set"
	templateIndex = "template"
)

func addIndexes(ctx context.Context, indexer client.FieldIndexer, p platform.Platform) error {
	add := func(obj client.Object, index string, key func(client.Object) string) error {
		return indexer.IndexField(ctx, obj, index, func(obj client.Object) []string {
			if value := key(obj); value != "" {
				return []string{value}
			}
			return nil
		})
	}
	leaseName := func(obj client.Object) string { return mapi.LeaseKey(obj).Name }
	return errors.Join(
		add(pair.MachineSet.New(pair.MAPI), leaseIndex, leaseName),
		add(pair.Machine.New(pair.MAPI), leaseIndex, leaseName),
		add(pair.Machine.New(pair.MAPI), setIndex, membership.SetOf),
		add(pair.Machine.New(pair.CAPI), setIndex, membership.SetOf),
		add(pair.Machine.New(pair.MAPI), membership.ControllerIndex, membership.ControllerOf),
		add(pair.Machine.New(pair.CAPI), membership.ControllerIndex, membership.ControllerOf),
		add(pair.MachineSet.New(pair.CAPI), templateIndex, func(set client.Object) string { return pair.InfraRef(set).Name }),
		add(p.Provider().Template.New(), GeneratedForIndex, plan.GeneratedFor),
	)
}
