# The anchor switches Cluster API's drains on. From OpenShift 5.0 on, the account with which it reaches the Nodes lacks
# the rights for one, and no deletion would end. So these stay for as long as the anchor does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machine-handover-drain
  labels:
    machine-handover.io/outlives-uninstall: "true"
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumes]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machine-handover-drain
  labels:
    machine-handover.io/outlives-uninstall: "true"
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machine-handover-drain}
subjects:
  - {kind: ServiceAccount, namespace: openshift-cluster-api, name: capi-controllers}
