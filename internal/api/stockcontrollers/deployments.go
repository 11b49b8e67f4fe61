// Package stockcontrollers knows the controllers of OpenShift's that ours replace: their containers and leader Leases.
package stockcontrollers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The containers of the controllers that we replace. Their Deployments' names differ between releases; these do not.
const (
	MachineContainer   = "machine-controller"
	MigrationContainer = "machine-api-migration"

	nodeLinkContainer     = "nodelink-controller"
	machineProxyContainer = "kube-rbac-proxy-machine-mtrc"
	setContainer          = "machineset-controller"
)

// parked keeps machineset-controller from ever leading: that namespace does not exist. It cannot be removed like the
// others, because it serves Machine API's webhooks.
const parked = "--leader-elect-resource-namespace=machine-handover-parked"

// Rivals names those of the containers that would do our controllers' work.
func Rivals(containers []corev1.Container) (names []string) {
	for _, c := range containers {
		if c.Name == MachineContainer || c.Name == nodeLinkContainer || c.Name == MigrationContainer || c.Name == setContainer && !slices.Contains(c.Args, parked) {
			names = append(names, c.Name)
		}
	}
	return names
}

// WithoutRivals returns the containers as a takeover leaves them.
func WithoutRivals(containers []corev1.Container) (left []corev1.Container) {
	for _, c := range containers {
		switch c.Name {
		case MachineContainer, machineProxyContainer, nodeLinkContainer, MigrationContainer:
			continue
		case setContainer:
			if !slices.Contains(c.Args, parked) {
				c.Args = append(slices.Clone(c.Args), parked)
			}
		}
		left = append(left, c)
	}
	return left
}

// Stopped returns an error while a Deployment in the namespace would run a controller that we replace. Such a
// controller's Lease is free for a moment whenever its pod restarts, and taking it then would be a takeover by accident.
func Stopped(ctx context.Context, reader client.Reader, namespace string) error {
	var deployments appsv1.DeploymentList
	if err := reader.List(ctx, &deployments, client.InNamespace(namespace)); err != nil {
		return fmt.Errorf("looking for OpenShift's own controllers: %w", err)
	}
	for _, d := range deployments.Items {
		if rivals := RivalsIn(&d); len(rivals) > 0 {
			return fmt.Errorf("the Deployment %s/%s still runs OpenShift's own %s: take over with oc handover install", d.Namespace, d.Name, strings.Join(rivals, ", "))
		}
	}
	return nil
}

// RivalsIn is Rivals for those that a Deployment would run.
func RivalsIn(d *appsv1.Deployment) []string {
	if ptr.Deref(d.Spec.Replicas, 1) == 0 {
		return nil
	}
	return Rivals(d.Spec.Template.Spec.Containers)
}
