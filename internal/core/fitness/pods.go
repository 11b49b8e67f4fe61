package fitness

import appsv1 "k8s.io/api/apps/v1"

// Unready reports whether a Deployment is known to have no ready pod. A process that hangs fails its readiness probe
// long before its leader Lease expires.
func Unready(d *appsv1.Deployment) bool {
	return d.Status.ObservedGeneration > 0 && d.Status.ReadyReplicas == 0
}
