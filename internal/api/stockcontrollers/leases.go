package stockcontrollers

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

// Leases names all of them.
func Leases(mapiNamespace, capiNamespace string) []types.NamespacedName {
	return append(LifecycleLeases(mapiNamespace), MigrationLeases(capiNamespace)...)
}
