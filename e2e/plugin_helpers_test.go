package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/e2e/framework"
)

// pluginUser returns a user who has only the rights that docs/plugin.md lists.
func pluginUser(t *framework.T) string {
	both, read := []string{"machines", "machinesets"}, []string{"list", "watch"}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: t.Name}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"config.openshift.io"}, Resources: []string{"infrastructures"}, Verbs: read},
		{APIGroups: []string{"machine.openshift.io"}, Resources: both, Verbs: []string{"get", "list", "watch", "patch"}},
		{APIGroups: []string{"machine.openshift.io"}, Resources: []string{"machinesets"}, Verbs: []string{"delete"}},
		{APIGroups: []string{"cluster.x-k8s.io"}, Resources: append(both, "clusters"), Verbs: read},
		{APIGroups: []string{"infrastructure.cluster.x-k8s.io"}, Resources: []string{"awsclusters", "awsmachines", "awsmachinetemplates"}, Verbs: read},
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: read},
	}}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: t.Name}},
	}
	t.Create(role, binding)
	DeferCleanup(func() {
		t.Delete(binding)
		t.Delete(role)
	})
	return t.Name
}
