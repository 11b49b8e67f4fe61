// Package openshift has stand-ins for the parts of OpenShift that a takeover meets: its Deployments, the operators that
// restore them but for Machine API's, the controllers' hold on their Leases, and its admission policies. They manage no Machine.
package openshift

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The namespaces. 4.21 has nothing in the last.
const (
	MAPINamespace     = "openshift-machine-api"
	CAPINamespace     = "openshift-cluster-api"
	OperatorNamespace = "openshift-cluster-api-operator"
)

// PolicyConfigMap is where 4.21 keeps the admission policies.
const PolicyConfigMap = "cluster-api-custom-admission-policies"

// clusterVersionOperator has no container here, and always runs.
const clusterVersionOperator = ""

// MigrationDeployment names the release's Deployment with the container machine-api-migration, and its ServiceAccount.
func MigrationDeployment(release string) string {
	if release == "4.21" {
		return "cluster-capi-operator"
	}
	return "capi-controllers"
}

// duties returns the release's objects, by the container that restores them. Machine API's operator is the real one, and
// knows its own.
func duties(release string, mapiOperator client.Object) map[string][]client.Object {
	name := MigrationDeployment(release)
	migration := Deployment(CAPINamespace, name, name, name, "machine-api-migration")
	operator := Deployment(OperatorNamespace, "capi-operator", "capi-operator", "capi-operator")

	all := map[string][]client.Object{}
	switch release {
	case "4.21":
		all[clusterVersionOperator] = []client.Object{mapiOperator, migration, policyConfigMap(release)}
	case "4.22":
		all[clusterVersionOperator] = []client.Object{mapiOperator, migration, operator}
		all["capi-operator"] = policies(release)
	default:
		all[clusterVersionOperator] = []client.Object{mapiOperator, operator}
		all["capi-operator"] = []client.Object{Deployment(OperatorNamespace, "capi-installer", "capi-installer", "capi-installer")}
		all["capi-installer"] = append(policies(release), migration)
	}
	return all
}

// restricted spares each write a warning from the namespace's security level.
var restricted = &corev1.SecurityContext{
	RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
}

// Deployment returns one whose containers have little but their names.
func Deployment(namespace, name, account string, containers ...string) *appsv1.Deployment {
	labels := map[string]string{"k8s-app": name}
	d := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{ServiceAccountName: account}},
		},
	}
	for _, container := range containers {
		d.Spec.Template.Spec.Containers = append(d.Spec.Template.Spec.Containers, corev1.Container{Name: container, Image: "stock", SecurityContext: restricted})
	}
	return d
}
