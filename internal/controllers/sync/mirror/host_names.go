package mirror

import (
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// completeHostNames gives a mirror the names of its host that Machine API would list and CAPA does not. The machine
// approver signs the kubelet's serving certificate only for names that it finds there.
func completeHostNames(stored, mirror *mapiv1.Machine) {
	addresses := lo.FlatMap(mirror.Status.Addresses, oneForEachDomain)
	hosts := lo.Compact(lo.Map(addresses, func(a corev1.NodeAddress, _ int) string { return hostOf(a) }))
	known := lo.Filter(stored.Status.Addresses, func(a corev1.NodeAddress, _ int) bool { return slices.Contains(hosts, hostOf(a)) })
	if len(known) == 0 && len(hosts) == 1 {
		// CAPA says the same of a VPC without a domain as of one with EC2's own.
		known = []corev1.NodeAddress{{Type: corev1.NodeInternalDNS, Address: hosts[0]}}
	}
	if mirror.Status.Addresses = lo.Union(addresses, known); lo.ElementsMatch(mirror.Status.Addresses, stored.Status.Addresses) {
		mirror.Status.Addresses = slices.Clone(stored.Status.Addresses)
	}
}

// oneForEachDomain splits what CAPA makes of a VPC with several domains, such as "host.a.example b.example".
func oneForEachDomain(address corev1.NodeAddress, _ int) []corev1.NodeAddress {
	host, domains, _ := strings.Cut(address.Address, ".")
	if hostOf(address) == "" || !strings.Contains(domains, " ") {
		return []corev1.NodeAddress{address}
	}
	return lo.Map(strings.Fields(domains), func(domain string, _ int) corev1.NodeAddress {
		return corev1.NodeAddress{Type: address.Type, Address: host + "." + domain}
	})
}

// hostOf returns the first label of a private name, and "" for any other address.
func hostOf(address corev1.NodeAddress) string {
	host, _, _ := strings.Cut(address.Address, ".")
	return lo.Ternary(address.Type == corev1.NodeInternalDNS || address.Type == corev1.NodeHostName, host, "")
}
