# A Cluster API set adopts any orphan that it selects, paused or not. Nobody is exempt, since it is Cluster API that must be stopped.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-not-adopted
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [UPDATE]
  variables:
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: record, expression: "variables.annotations[?'machine-handover.io/record'].orValue('')"}
    - {name: prefix, expression: "'v1/' + object.metadata.name + '/'"}
    - name: hasNoSet
      expression: >-
        'machine-handover.io/not-adopted' in variables.annotations ||
        dyn(oldObject.metadata).?ownerReferences.orValue([]).exists(owner, owner.kind == 'Cluster' && owner.?controller.orValue(false))
  validations:
    - expression: >-
        variables.record.startsWith(variables.prefix) ?
        dyn(object.metadata).ownerReferences.all(owner, owner.kind != 'MachineSet' || variables.record == variables.prefix + owner.name) :
        !variables.hasNoSet
      reason: Forbidden
      message: >-
        this Machine is on record as no member of that set, which would delete a Machine as surplus if it adopted it.
        To add it to a set, hand it over without the set's labels, and then give it them
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-not-adopted
spec:
  policyName: machine-handover-not-adopted
  validationActions: [Deny]
---
# A set that was there before a restored Machine has made up its count. One that came later, and is not held itself, is
# from a backup without records, and would launch if it could not adopt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-not-adopted-while-held
spec:
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet}
  matchConstraints:
    objectSelector:
      matchLabels: {machine-handover.io/held: v1}
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [UPDATE]
  validations:
    - expression: >-
        request.userInfo.username == 'system:serviceaccount:openshift-machine-api:machine-handover-sync' ||
        !dyn(object.metadata).ownerReferences.exists(owner, owner.kind == 'MachineSet' && owner.name == params.metadata.name) ||
        timestamp(dyn(params.metadata).creationTimestamp) >= timestamp(dyn(object.metadata).creationTimestamp)
      reason: Forbidden
      message: this Machine has been restored, and sync has yet to see whether its set has a place for it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-not-adopted-while-held
spec:
  policyName: machine-handover-not-adopted-while-held
  paramRef: {namespace: openshift-cluster-api, selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
