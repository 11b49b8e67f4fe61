# A restore drops the owner that keeps sets off a mirror, and a set adopts an orphan before sync can put that back.
# Nobody is exempt, since it is Cluster API that must be stopped.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-not-adopted
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: openshift-cluster-api}
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [UPDATE]
  matchConditions:
    - name: kept-out
      expression: object.metadata.?annotations[?'machine-handover.io/not-adopted'].hasValue()
  validations:
    - expression: >-
        !dyn(object.metadata).?ownerReferences.orValue([]).exists(owner, owner.kind == 'MachineSet') ||
        dyn(oldObject.metadata).?ownerReferences.orValue([]).exists(owner, owner.kind == 'MachineSet')
      reason: Forbidden
      message: >-
        this is a mirror of a Machine without a set, and a set that adopted it would delete a Machine as surplus.
        To add it to a set, hand it over without the set's labels, and then give it them
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-not-adopted
spec:
  policyName: machine-handover-not-adopted
  validationActions: [Deny]
