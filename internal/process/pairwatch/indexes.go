package pairwatch

import (
	"context"
	"errors"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/platform"
)

const (
	// GeneratedForIndex finds generated templates by their set's name.
	GeneratedForIndex = "generatedFor"
	// ControlPlaneIndex has the Cluster API Machines of the control plane under "true".
	ControlPlaneIndex = "controlPlane"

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
		add(pair.Machine.New(pair.MAPI), setIndex, keys.SetOf),
		add(pair.Machine.New(pair.CAPI), setIndex, keys.SetOf),
		add(pair.Machine.New(pair.MAPI), keys.ControllerIndex, keys.ControllerOf),
		add(pair.Machine.New(pair.CAPI), keys.ControllerIndex, keys.ControllerOf),
		add(pair.MachineSet.New(pair.CAPI), templateIndex, func(set client.Object) string { return pair.InfraRef(set).Name }),
		add(pair.Machine.New(pair.CAPI), ControlPlaneIndex, func(machine client.Object) string {
			return strconv.FormatBool(labels.Set(machine.GetLabels()).Has(clusterv1.MachineControlPlaneLabel))
		}),
		add(p.Provider().Template.New(), GeneratedForIndex, plan.GeneratedFor),
	)
}
