apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-capi-pause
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
    - expression: >-
        object.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() ||
        !('cluster.x-k8s.io/paused' in oldObject.metadata.annotations)
      reason: Forbidden
      message: >-
        this is a mirror, and without the annotation cluster.x-k8s.io/paused both APIs would act on it.
        To put Cluster API in charge, set spec.authoritativeAPI to ClusterAPI on the Machine API object
    - expression: >-
        object.metadata.?annotations[?'machine-handover.io/mirror'] ==
        oldObject.metadata.annotations[?'machine-handover.io/mirror']
      reason: Forbidden
      message: >-
        this is a mirror, and sync needs the annotation machine-handover.io/mirror as it is.
        Use "oc apply" or "oc patch" rather than "oc replace"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-capi-pause
spec:
  policyName: machine-handover-mirror-capi-pause
  validationActions: [Deny]
