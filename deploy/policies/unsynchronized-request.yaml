apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-unsynchronized-request
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [UPDATE]
  validations:
    - expression: "!variables.isRequest || variables.synchronized.exists(c, c.status == 'True')"
      messageExpression: >-
        'this ' + request.kind.kind + ' is not synchronized, and will not be handed over until it is. ' +
        '"oc handover check" says why'
  variables:
    # Neither a withdrawal nor a change of mind in mid-handover is a new request.
    - name: isRequest
      expression: >-
        object.spec.?authoritativeAPI != oldObject.spec.?authoritativeAPI &&
        !(oldObject.?status.?authoritativeAPI.orValue('') in ['Migrating', string(object.spec.authoritativeAPI)])
    - name: synchronized
      expression: oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'Synchronized')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-unsynchronized-request
spec:
  policyName: machine-handover-unsynchronized-request
  validationActions: [Warn]
