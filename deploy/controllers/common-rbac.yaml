# All three controllers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machine-handover-controller
rules:
  - apiGroups: [config.openshift.io]
    resources: [infrastructures]
    verbs: [get, list, watch]
  # To tell whether the feature gate is on and what the cluster can store, and to notice an upgrade.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # This rule and the next are for checking who reads metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machine-handover-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machine-handover-controller}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-sync}
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-migrate}
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-api-controllers}
---
# sync and migrate, which both write to pairs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-pairs
  namespace: openshift-machine-api
rules:
  # Changing an object's owner takes the right to delete it, and to update the owner's finalizers.
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [get, list, watch, patch]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets/finalizers]
    verbs: [update]
  - apiGroups: [machine.openshift.io]
    resources: [machines/status, machinesets/status]
    verbs: [patch]
  # To compare credentials and to read user data.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-pairs
  namespace: openshift-machine-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-pairs}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-sync}
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-migrate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-pairs
  namespace: openshift-cluster-api
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinesets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachines]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachinetemplates]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/status, machinesets/status]
    verbs: [patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachines/status]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/finalizers, machinesets/finalizers]
    verbs: [update]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsclusters]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # To tell whether OpenShift's own controller has been stopped.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [machine-api-migration-leader]
    verbs: [get, update]
  # RBAC cannot limit a creation to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-pairs
  namespace: openshift-cluster-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-pairs}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-sync}
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-migrate}
