# Only a warning: a request is made on the other object, perhaps a millisecond ago, and edits after it are kept.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-capi-edit
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [UPDATE]
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [awsmachines]
        operations: [UPDATE]
  validations:
    - expression: size(variables.edits) == 0
      messageExpression: >-
        'this is a mirror: the change to ' + variables.edits[0] + ' will be undone unless a handover to ClusterAPI ' +
        'has been requested. Make it with "oc edit -n openshift-machine-api ' +
        (request.kind.kind == 'MachineSet' ? 'machinesets' : 'machines') + '.machine.openshift.io/' + request.name + '"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-capi-edit
spec:
  policyName: machine-handover-mirror-capi-edit
  validationActions: [Warn]
