# On top of the operator's: for migrate --force. Whoever can edit webhooks can read and change every write to the cluster,
# so bind these as sparingly as cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machine-handover-rescuer
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-rescuer
  namespace: openshift-cluster-api
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/status, machinesets/status]
    verbs: [patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachines/status]
    verbs: [patch]
