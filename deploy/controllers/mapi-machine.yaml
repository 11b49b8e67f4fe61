apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-handover-mapi-machine
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: machine-handover-mapi-machine
  template:
    metadata:
      labels:
        app.kubernetes.io/name: machine-handover-mapi-machine
    spec:
      # OpenShift's own account, which the IAM role of an STS cluster trusts. Uninstalling must not delete it.
      serviceAccountName: machine-api-controllers
      containers:
        - name: controller
          command: [/usr/bin/mapi-machine]
          volumeMounts:
            - {name: sts-token, mountPath: /var/run/secrets/openshift/serviceaccount, readOnly: true}
      volumes:
        - name: sts-token
          projected:
            sources:
              - serviceAccountToken: {audience: openshift, path: token}
---
# OpenShift fills this with the authorities that the cluster trusts, such as a proxy's.
apiVersion: v1
kind: ConfigMap
metadata:
  name: machine-handover-trusted-ca
  namespace: openshift-machine-api
  labels:
    config.openshift.io/inject-trusted-cabundle: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-mapi-machine
  namespace: openshift-machine-api
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [get, list, watch, patch]
  - apiGroups: [machine.openshift.io]
    resources: [machines/status, machinesets/status]
    verbs: [patch]
  # To make a set a Machine's owner.
  - apiGroups: [machine.openshift.io]
    resources: [machinesets/finalizers]
    verbs: [update]
  # Credentials and user data.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [machine-handover-trusted-ca]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To tell whether OpenShift's own controllers have been stopped.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - machine-handover-mapi-machine
      - cluster-api-provider-aws-leader
      - cluster-api-provider-machineset-leader
      - cluster-api-provider-nodelink-leader
    verbs: [update]
  # RBAC cannot limit a creation to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-mapi-machine
  namespace: openshift-machine-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-mapi-machine}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-api-controllers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-mapi-machine
  namespace: openshift-config-managed
rules:
  # The authorities of custom AWS endpoints.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-cloud-config]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-mapi-machine
  namespace: openshift-config-managed
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-mapi-machine}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-api-controllers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machine-handover-mapi-machine
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  # Whether CAPA would find any to tag.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  # This rule and the next two are for drains.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machine-handover-mapi-machine
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machine-handover-mapi-machine}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-api-controllers}
---
# The launch hints.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-launch-hints
  namespace: openshift-cluster-api
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    resourceNames: [machine-handover-anchor]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machine-handover-launch-hints
  namespace: openshift-cluster-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machine-handover-launch-hints}
subjects:
  - {kind: ServiceAccount, namespace: openshift-machine-api, name: machine-api-controllers}
