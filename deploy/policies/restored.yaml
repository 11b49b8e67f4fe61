# What comes back from a backup comes in held, until sync or mapi-machine has found its place. A copy under another name is new.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: machine-handover-restored
spec:
  reinvocationPolicy: Never
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [CREATE]
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [awsmachines]
        operations: [CREATE]
  matchConditions:
    # The label is the record of a Machine under Cluster API. Only its set gives a new one that label.
    - name: has-lived-before
      expression: >-
        [dyn(object.metadata).?name.orValue('')].all(name,
          object.metadata.?annotations[?'machine-handover.io/record'].orValue('').startsWith('v1/' + name + '/') ||
          object.metadata.?annotations[?'machine-handover.io/mirror'].orValue('').contains('"name":"' + name + '"')) ||
        dyn(object.spec).?providerID.orValue('') != '' ||
        request.kind.group != 'machine.openshift.io' && request.kind.kind != 'MachineSet' &&
          object.metadata.?labels[?'cluster.x-k8s.io/set-name'].hasValue()
  mutations:
    # The garbage collector would delete an object whose owner has an old UID.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/metadata/ownerReferences', value: []}] +
          (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/labels/machine-handover.io~1held', value: 'v1'}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.kind.group == 'machine.openshift.io' || object.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() ? [] :
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/cluster.x-k8s.io~1paused', value: 'machine-handover/restored'}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: machine-handover-restored
spec:
  policyName: machine-handover-restored
---
# Not all of a backup has a record. Cluster API puts these owners back by itself, with their present UIDs.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: machine-handover-restored-owners
spec:
  reinvocationPolicy: Never
  failurePolicy: Fail
  matchConstraints:
    # The Cluster as its controller is what keeps a set from adopting a rehearsal, and deleting a Machine as surplus.
    objectSelector:
      matchExpressions: [{key: machine-handover.io/rehearsal, operator: DoesNotExist}]
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [CREATE]
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [awsmachines, awsmachinetemplates]
        operations: [CREATE]
  matchConditions:
    - name: has-owners-of-cluster-api
      expression: >-
        has(dyn(object.metadata).ownerReferences) && dyn(object.metadata).ownerReferences.all(owner, owner.kind in ['Cluster', 'Machine'])
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'remove', path: '/metadata/ownerReferences'}]"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: machine-handover-restored-owners
spec:
  policyName: machine-handover-restored-owners
