# For check, convert, diff, status, history and verify.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machine-handover-reader
rules:
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, clusterversions]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-reader
  namespace: openshift-machine-api
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines, machinesets, machinehealthchecks]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [machine-handover-history]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-reader
  namespace: openshift-cluster-api
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines, machinesets, machinehealthchecks]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsclusters, awsmachines, awsmachinetemplates]
    verbs: [get, list, watch]
  # Whether the managers run.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
