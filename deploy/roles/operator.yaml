# On top of the reader's: for rehearse, migrate, cancel, roll, retire, mirror, check's dry run, and applying what convert writes.
# Whoever holds these can launch and terminate instances.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-operator
  namespace: openshift-machine-api
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines, machinesets]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machine-handover-operator
  namespace: openshift-cluster-api
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinesets, machinehealthchecks]
    verbs: [create, patch]
  # A rehearsal's or a roll's Machine, and a health check that retire made.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinehealthchecks]
    verbs: [delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachines, awsmachinetemplates]
    verbs: [create, patch]
