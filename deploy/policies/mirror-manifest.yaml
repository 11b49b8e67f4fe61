# sync forwards the count of an autoscaled mirror. The one in a manifest is old, and not the autoscaler's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-manifest
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: [UPDATE]
  validations:
    - expression: >-
        !variables.autoscaled || variables.oldSpec.?replicas == variables.newSpec.?replicas ||
        variables.oldSpec.?authoritativeAPI.orValue('') == 'MachineAPI' ||
        ![dyn(request.options).?fieldManager.orValue('')].all(manager,
          manager in ['kubectl-client-side-apply', 'kubectl-replace', 'argocd-controller', 'helm'] ||
          dyn(object.metadata).?managedFields.orValue([]).exists(entry, entry.manager == manager && entry.operation == 'Apply'))
      reason: Forbidden
      messageExpression: >-
        'this is a mirror of an autoscaled set, and the manifest would take that from ' + string(variables.oldSpec.?replicas.orValue(1)) +
        ' to ' + string(variables.newSpec.?replicas.orValue(1)) + ' Machines. Remove spec.replicas from the manifest, or use "oc scale"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-manifest
spec:
  policyName: machine-handover-mirror-manifest
  validationActions: [Deny]
