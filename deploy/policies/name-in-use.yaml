# A name has one active object. An old manifest after "oc handover retire", or a new one that is merged too early, would
# create a second. Failures are ignored, since each API must go on working if the other's kinds are removed.
#
# Each check passes over all of the other API's objects, even for a controller that is exempt. Only labels can spare the
# API server that, so the two bindings for Machines go by labels which tell a set's creations from a user's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-set-name-in-use
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet}
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: [CREATE]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-set-name-in-use
spec:
  policyName: machine-handover-set-name-in-use
  paramRef: {namespace: openshift-cluster-api, selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-machine-name-in-use
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine}
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [CREATE]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-machine-name-in-use
spec:
  policyName: machine-handover-machine-name-in-use
  paramRef: {namespace: openshift-cluster-api, selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchExpressions: [{key: machine.openshift.io/instance-type, operator: Exists}]
  validationActions: [Deny]
---
# Every Machine gets this label with its instance. One that a user creates has it from the start, though empty.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: machine-handover-name-to-check
spec:
  reinvocationPolicy: Never
  failurePolicy: Fail
  matchConditions:
    - {name: would-act, expression: "dyn(object.spec).?authoritativeAPI.orValue('MachineAPI') == 'MachineAPI'"}
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: machine.openshift.io/instance-type, operator: DoesNotExist}]
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [CREATE]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/labels/machine.openshift.io~1instance-type', value: ''}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: machine-handover-name-to-check
spec:
  policyName: machine-handover-name-to-check
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-capi-set-name-in-use
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet}
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: [CREATE]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-capi-set-name-in-use
spec:
  policyName: machine-handover-capi-set-name-in-use
  paramRef: {namespace: openshift-machine-api, selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-capi-machine-name-in-use
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: machine.openshift.io/v1beta1, kind: Machine}
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [CREATE]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-capi-machine-name-in-use
spec:
  policyName: machine-handover-capi-machine-name-in-use
  paramRef: {namespace: openshift-machine-api, selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    # A user's Machine with this label comes in paused, by the policy "restored".
    objectSelector:
      matchExpressions: [{key: cluster.x-k8s.io/set-name, operator: DoesNotExist}]
  validationActions: [Deny]
