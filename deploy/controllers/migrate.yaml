apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-handover-migrate
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: machine-handover-migrate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: machine-handover-migrate
    spec:
      serviceAccountName: machine-handover-migrate
      containers:
        - name: controller
          command: [/usr/bin/migrate]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: machine-handover-migrate
  namespace: openshift-machine-api
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-migrate
  namespace: openshift-machine-api
rules:
  # One for each MachineSet. Changing a Lease's owner takes the right to delete it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [machine-handover-history]
    verbs: [get, update]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-handover-sync]
    verbs: [get]
  # RBAC cannot limit a creation to a name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-migrate
  namespace: openshift-machine-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-migrate}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-migrate}
---
# No handover to Cluster API begins unless its managers' credentials can work. The name of the Secret with its
# kubeconfig differs from cluster to cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-migrate
  namespace: openshift-cluster-api
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-migrate
  namespace: openshift-cluster-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-migrate}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-migrate}
---
# No handover begins without our admission policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machine-handover-migrate
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    verbs: [list, watch]
  # Nor does one that would overwrite a Node's own label or taint.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machine-handover-migrate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machine-handover-migrate}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-handover-migrate}
