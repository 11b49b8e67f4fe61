# For a cluster that serves mutating admission policies as v1, as OpenShift 5.0 does. oc handover install needs no such help.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: MutatingAdmissionPolicy.*}
    patch: '[{"op": "replace", "path": "/apiVersion", "value": "admissionregistration.k8s.io/v1"}]'
