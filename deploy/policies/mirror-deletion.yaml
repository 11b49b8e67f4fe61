# Each deletion fails exactly one of these, and so gets one warning.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-deletion
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [DELETE]
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [DELETE]
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [awsmachines]
        operations: [DELETE]
  validations:
    - expression: "!variables.forwarded"
      message: >-
        this is a mirror, and its deletion is forwarded to the Machine that is in charge:
        the Node will be drained and the instance terminated. A sweep of many mirrors is not forwarded
    - expression: "!variables.retired"
      message: >-
        this is a mirror: the Machine API copies of the set and of its Machines under ClusterAPI are retired.
        The Cluster API MachineSet carries on, and no instance is terminated
    - expression: variables.forwarded || variables.retired
      message: >-
        this is a mirror, and will be rebuilt. No instance is terminated.
        To remove it for good, delete the Machine API object
  variables:
    - name: forwarded
      expression: request.kind.kind == 'Machine'
    - name: retired
      expression: request.kind.kind == 'MachineSet' && request.kind.group == 'machine.openshift.io'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-deletion
spec:
  policyName: machine-handover-mirror-deletion
  validationActions: [Warn]
