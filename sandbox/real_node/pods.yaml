# The accounts of stock's stand-ins, without which no pod of theirs is admitted.
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: openshift-cluster-api-operator, name: capi-operator}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: openshift-cluster-api-operator, name: capi-installer}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: sandbox-ec2}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector:
      matchLabels: {app.kubernetes.io/part-of: machine-handover}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [{'name': 'AWS_ENDPOINT_URL', 'value': '$EC2'}, {'name': 'AWS_EC2_METADATA_DISABLED', 'value': 'true'}].map(variable,
            JSONPatch{op: 'add', path: '/spec/containers/0/env/-', value: variable})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: sandbox-ec2}
spec: {policyName: sandbox-ec2}
