# After "oc handover retire", the old manifest would create a second, active set beside the one under Cluster API.
# These need a paramRef, and so pass over the fleet, but only when something is created by hand.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-set-name-in-use
spec:
  # Machine API must go on working if Cluster API's kinds are removed.
  failurePolicy: Ignore
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet}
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
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [CREATE]
---
# The two bindings leave out the Machines that a set creates, which have its label and no instance yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-machine-name-in-use
spec:
  policyName: machine-handover-machine-name-in-use
  paramRef: {namespace: openshift-cluster-api, selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchExpressions:
        - {key: machine.openshift.io/cluster-api-machineset, operator: DoesNotExist}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-member-name-in-use
spec:
  policyName: machine-handover-machine-name-in-use
  paramRef: {namespace: openshift-cluster-api, selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchExpressions:
        - {key: machine.openshift.io/cluster-api-machineset, operator: Exists}
        - {key: machine.openshift.io/instance-type, operator: Exists}
  validationActions: [Deny]
