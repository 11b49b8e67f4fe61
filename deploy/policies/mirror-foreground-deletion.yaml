# The garbage collector would delete the members before sync can release them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-foreground-deletion
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: [DELETE]
  validations:
    - expression: dyn(request.options).?propagationPolicy.orValue('') != 'Foreground'
      reason: Forbidden
      message: >-
        this is a mirror, and deleting it in the foreground would delete its Machines, which can terminate their
        instances. Delete it with --cascade=background (in Argo CD, PrunePropagationPolicy=background)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-foreground-deletion
spec:
  policyName: machine-handover-mirror-foreground-deletion
  validationActions: [Deny]
