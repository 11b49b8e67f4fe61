# Machine API gives a template's taint to new Machines only. Cluster API gives it to all at once.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-evicting-taint
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [machinesets]
        operations: [UPDATE]
  matchConditions:
    - name: has-moved-and-has-nodes
      expression: >-
        dyn(oldObject).?status.?replicas.orValue(0) > 0 && !oldObject.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() &&
        dyn(oldObject.spec).template.?metadata.?labels[?'machine.openshift.io/cluster-api-cluster'].hasValue()
  variables:
    - name: evicting
      expression: >-
        dyn(object.spec).template.spec.?taints.orValue([]).filter(taint, taint.effect == 'NoExecute' && taint.propagation == 'Always' &&
          !(taint in dyn(oldObject.spec).template.spec.?taints.orValue([])))
  validations:
    - expression: >-
        size(variables.evicting) == 0 ||
        'evictions' in object.metadata.?annotations[?'machine-handover.io/accept-loss'].orValue('').replace(' ', ',').split(',')
      reason: Forbidden
      messageExpression: >-
        'Cluster API would put the taint ' + variables.evicting[0].key + ' on every Node of the set at once, which evicts pods past their budgets. ' +
        'Move the pods first, or add a new set. To accept it, list evictions in the annotation machine-handover.io/accept-loss of this set'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-evicting-taint
spec:
  policyName: machine-handover-evicting-taint
  validationActions: [Deny]
---
# A hook on a mirror holds a deletion in Cluster API only once sync has forwarded it. A set tries its deletion again.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-hook-in-transit
spec:
  paramKind: {apiVersion: machine.openshift.io/v1beta1, kind: Machine}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: openshift-cluster-api}
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [DELETE]
  matchConditions:
    - name: is-the-authority-of-this-mirror
      expression: >-
        params.metadata.name == oldObject.metadata.name && dyn(params).?status.?authoritativeAPI.orValue('') == 'ClusterAPI' &&
        !has(dyn(oldObject.metadata).deletionTimestamp) && !has(dyn(params.metadata).deletionTimestamp)
  variables:
    - name: hooks
      expression: >-
        dyn(params.spec).?lifecycleHooks.?preDrain.orValue([]).map(hook, 'pre-drain.delete.hook.machine.cluster.x-k8s.io/' + hook.name.replace('/', '_._')) +
        dyn(params.spec).?lifecycleHooks.?preTerminate.orValue([]).map(hook, 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/' + hook.name.replace('/', '_._'))
  validations:
    - expression: variables.hooks.all(key, oldObject.metadata.?annotations[?key].hasValue())
      reason: Forbidden
      message: >-
        the Machine API mirror has a lifecycle hook that this Machine lacks. Try again in a moment. If that does not help, check that
        sync is running, or take the hook off the mirror
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-hook-in-transit
spec:
  policyName: machine-handover-hook-in-transit
  paramRef: {namespace: openshift-machine-api, selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
