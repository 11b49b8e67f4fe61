# A backup or an export that is written over a live object brings back the role and the owners that it had then.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-old-copy
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [UPDATE]
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [awsmachines]
        operations: [UPDATE]
  variables:
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldOwners, expression: "dyn(oldObject.metadata).?ownerReferences.orValue([]).map(owner, owner.uid)"}
    - name: signs
      expression: >-
        {
          'the annotation machine-handover.io/mirror':
            variables.after[?'machine-handover.io/mirror'].orValue('').contains('"name":"' + object.metadata.name + '"') &&
            variables.after[?'machine-handover.io/mirror'] != variables.before[?'machine-handover.io/mirror'],
          'our pause':
            variables.after[?'cluster.x-k8s.io/paused'].orValue('').startsWith('machine-handover/') && !('cluster.x-k8s.io/paused' in variables.before),
          'the label machine-handover.io/held':
            object.metadata.?labels[?'machine-handover.io/held'].hasValue() &&
            object.metadata.?labels[?'machine-handover.io/held'] != oldObject.metadata.?labels[?'machine-handover.io/held'],
          'an owner that may be gone':
            dyn(object.metadata).?ownerReferences.orValue([]).exists(owner,
              owner.kind in ['MachineSet', 'Machine', 'Cluster'] && !(owner.uid in variables.oldOwners)),
          'a spec without its providerID':
            request.kind.kind == 'AWSMachine' && has(dyn(oldObject.spec).providerID) && !has(dyn(object.spec).providerID)
        }
    - {name: found, expression: "variables.signs.filter(sign, variables.signs[sign])"}
  validations:
    - expression: size(variables.found) == 0
      reason: Forbidden
      messageExpression: >-
        'this looks like an earlier copy of the object: it would put back ' + variables.found[0] + ', which can cost instances. ' +
        'Leave the object as it is, or change only the fields that you mean to'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-old-copy
spec:
  policyName: machine-handover-old-copy
  validationActions: [Deny]
