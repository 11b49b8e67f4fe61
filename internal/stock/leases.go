// Package stock keeps our controllers from running beside the ones that OpenShift ships: it tells whether those have been
// stopped, and then holds their leader Leases.
//
// All our processes and replicas hold these Leases under one identity, and never release them. They elect their own
// leaders elsewhere. So a restart or a failover neither waits here nor leaves an opening for a stock candidate.
package stock

import "k8s.io/apimachinery/pkg/types"

// Holder is the identity under which we hold the stock Leases.
const Holder = "machine-handover"

// LifecycleLeases names the Leases of the controllers that mapi-machine replaces.
func LifecycleLeases(mapiNamespace string) []types.NamespacedName {
	return []types.NamespacedName{
		{Namespace: mapiNamespace, Name: "cluster-api-provider-aws-leader"},
		{Namespace: mapiNamespace, Name: "cluster-api-provider-machineset-leader"},
		{Namespace: mapiNamespace, Name: "cluster-api-provider-nodelink-leader"},
	}
}

// MigrationLeases names the Lease of the controller that sync and migrate replace.
func MigrationLeases(capiNamespace string) []types.NamespacedName {
	return []types.NamespacedName{{Namespace: capiNamespace, Name: "machine-api-migration-leader"}}
}
