apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-handover-sync
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: machine-handover-sync
  template:
    metadata:
      labels:
        app.kubernetes.io/name: machine-handover-sync
    spec:
      serviceAccountName: machine-handover-sync
      containers:
        - name: controller
          command: [/usr/bin/sync]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: machine-handover-sync
  namespace: openshift-machine-api
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-sync
  namespace: openshift-machine-api
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [create]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [delete]
  - apiGroups: [machine.openshift.io]
    resources: [machinehealthchecks]
    verbs: [list]
  # Copies of user data.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [machine-handover-sync]
    verbs: [update]
  # RBAC cannot limit a creation to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-sync
  namespace: openshift-machine-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-sync}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-sync}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-sync
  namespace: openshift-cluster-api
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachinetemplates]
    verbs: [delete]
  # The cluster's tags.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsclusters]
    verbs: [patch]
  # Copies of user data.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-sync
  namespace: openshift-cluster-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-sync}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-sync}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machine-handover-sync
rules:
  # No deletion is forwarded while a namespace is being deleted.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [openshift-machine-api, openshift-cluster-api]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machine-handover-sync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machine-handover-sync}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-sync}
