# Once its spec asks for MachineAPI, edits to a Machine API mirror are kept. The request itself must come alone, or it
# may be an old manifest. A Machine that is being deleted is never handed over, so there they would not be kept.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-mapi-edit
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [UPDATE]
  validations:
    - expression: >-
        oldObject.spec.?authoritativeAPI.orValue('MachineAPI') == 'MachineAPI' ||
        object.spec.?authoritativeAPI.orValue('MachineAPI') != 'MachineAPI' || size(variables.changes) == 0
      reason: Forbidden
      messageExpression: >-
        'this is a mirror, and the write both asks for MachineAPI and changes ' + variables.changes[0] + ', as an old manifest would. ' +
        'To go back, run "oc handover migrate ' + request.name + ' --to MachineAPI", and make the change afterwards'
    - expression: object.spec.?authoritativeAPI.orValue('MachineAPI') == 'MachineAPI' || size(variables.edits) == 0
      reason: Forbidden
      messageExpression: >-
        'this is a mirror, and Cluster API is in charge, so the change to ' + variables.edits[0] + ' would be undone. ' +
        'Make it with "oc edit -n openshift-cluster-api ' + request.resource.resource + '.cluster.x-k8s.io/' + request.name +
        '", or set spec.authoritativeAPI to MachineAPI first'
    - expression: >-
        size(variables.edits) == 0 || !has(dyn(oldObject.metadata).deletionTimestamp) ||
        oldObject.?status.?authoritativeAPI.orValue('') != 'ClusterAPI'
      reason: Forbidden
      messageExpression: >-
        'this mirror is being deleted and will not be handed over, so the change to ' + variables.edits[0] + ' would have no effect. ' +
        'Make it with "oc edit -n openshift-cluster-api ' + request.resource.resource + '.cluster.x-k8s.io/' + request.name + '"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-mapi-edit
spec:
  policyName: machine-handover-mirror-mapi-edit
  validationActions: [Deny]
