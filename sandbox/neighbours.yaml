# The rights of the programs that work on Machines beside ours.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cluster-autoscaler, namespace: openshift-machine-api}
rules:
  - {apiGroups: [machine.openshift.io], resources: [machines, machinesets, machinesets/scale], verbs: [get, list, watch, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-autoscaler, namespace: openshift-machine-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-autoscaler}
subjects: [{kind: ServiceAccount, namespace: openshift-machine-api, name: cluster-autoscaler}]
---
# As in OpenShift 5.0, it may only read a scale here.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cluster-autoscaler, namespace: openshift-cluster-api}
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinesets, machinesets/scale], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-autoscaler, namespace: openshift-cluster-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-autoscaler}
subjects: [{kind: ServiceAccount, namespace: openshift-machine-api, name: cluster-autoscaler}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cluster-autoscaler-operator, namespace: openshift-machine-api}
rules:
  - {apiGroups: [machine.openshift.io], resources: [machinesets], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-autoscaler-operator, namespace: openshift-machine-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-autoscaler-operator}
subjects: [{kind: ServiceAccount, namespace: openshift-machine-api, name: cluster-autoscaler-operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: machine-config-controller, namespace: openshift-machine-api}
rules:
  - {apiGroups: [machine.openshift.io], resources: [machinesets], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: machine-config-controller, namespace: openshift-machine-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-config-controller}
subjects: [{kind: ServiceAccount, namespace: openshift-machine-config-operator, name: machine-config-controller}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hook-owner, namespace: openshift-machine-api}
rules:
  - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [get, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hook-owner, namespace: openshift-machine-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hook-owner}
subjects: [{kind: ServiceAccount, namespace: default, name: hook-owner}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: machine-healthcheck}
rules:
  - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [get, list, watch, delete]}
  - {apiGroups: [machine.openshift.io], resources: [machinehealthchecks, machinehealthchecks/status], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [config.openshift.io], resources: [infrastructures], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: machine-healthcheck}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machine-healthcheck}
subjects: [{kind: ServiceAccount, namespace: openshift-machine-api, name: machine-healthcheck}]
