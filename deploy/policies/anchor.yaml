# sync rebuilds the anchor, but a Machine that Cluster API deletes in the moment between would go without a drain, as
# after "oc delete machines.cluster.x-k8s.io --all". And after an uninstall nobody rebuilds it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-anchor
  labels:
    machine-handover.io/outlives-uninstall: "true"
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine}
  matchConstraints:
    objectSelector:
      matchLabels: {machine-handover.io/anchor: v1}
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [UPDATE, DELETE]
  matchConditions:
    - name: holds
      expression: >-
        oldObject.metadata.name == 'machine-handover-anchor' && !has(dyn(oldObject.metadata).deletionTimestamp) &&
        'cluster.x-k8s.io/control-plane' in oldObject.metadata.labels
    - name: is-needed
      expression: "!params.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() && params.metadata.name != oldObject.metadata.name"
  validations:
    - expression: request.operation == 'UPDATE' && object.metadata.?labels[?'cluster.x-k8s.io/control-plane'].hasValue()
      reason: Forbidden
      messageExpression: >-
        'without this Machine and its label cluster.x-k8s.io/control-plane, Cluster API would delete Machines such as ' +
        params.metadata.name + ' with no drain, past their budgets and hooks. It has no instance: leave it'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-anchor
  labels:
    machine-handover.io/outlives-uninstall: "true"
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: machine-handover-anchor
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
