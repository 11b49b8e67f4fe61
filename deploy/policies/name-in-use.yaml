# A name has one active object. An old manifest after "oc handover retire", or a new one that is merged too early, would
# create a second. Failures are ignored, since each API must go on working if the other's kinds are removed.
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
  validationActions: [Deny]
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
  validationActions: [Deny]
