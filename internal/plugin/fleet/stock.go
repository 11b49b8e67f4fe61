package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
)

// StockNote is what the verbs say of a cluster that has not been taken over.
const StockNote = "OpenShift's own controllers are in charge of this cluster, and machine-handover has not taken over"

// UnderStock reports whether OpenShift's own controllers run the fleet, or some of them still do. Their leader Leases tell,
// or while those are free their Deployments. What the user may not read tells nothing.
func (f *Fleet) UnderStock(ctx context.Context) (bool, error) {
	free := false
	for _, key := range stockcontrollers.Leases(f.MAPINamespace, f.CAPINamespace) {
		lease := &coordinationv1.Lease{}
		switch err := f.cache.Get(ctx, key, lease); {
		case cluster.IsPassing(err):
			return false, fmt.Errorf("cannot tell which controllers are in charge: %w", err)
		case apierrors.IsForbidden(err):
		case ptr.Deref(lease.Spec.HolderIdentity, "") == "":
			free = true
		case *lease.Spec.HolderIdentity != stockcontrollers.Holder:
			return true, nil
		}
	}
	for _, namespace := range lo.Ternary(free, []string{f.MAPINamespace, f.CAPINamespace}, nil) {
		var deployments appsv1.DeploymentList
		if err := f.cache.List(ctx, &deployments, client.InNamespace(namespace)); cluster.IsPassing(err) {
			return false, fmt.Errorf("cannot tell which controllers are in charge: %w", err)
		}
		if slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool { return len(stockcontrollers.RivalsIn(&d)) > 0 }) {
			return true, nil
		}
	}
	return false, nil
}
