# From OpenShift 5.0 on, the autoscaler scales a set under Cluster API there, but its own role may only read the scale.
# Without this it would drain a Node and then fail to remove it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-autoscaler
  namespace: openshift-cluster-api
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinesets/scale]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-autoscaler
  namespace: openshift-cluster-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-autoscaler}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: cluster-autoscaler}
