# Each policy on edits looks at the object in the request alone. A paramRef to its counterpart would cost a pass over the fleet
# for each request, from a cache that lags.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - anchor.yaml
  - mirror-mapi-edit.yaml
  - mirror-capi-edit.yaml
  - mirror-capi-pause.yaml
  - mirror-deletion.yaml
  - mirror-foreground-deletion.yaml
  - name-in-use.yaml
  - not-adopted.yaml
  - unsynchronized-request.yaml
patches:
  - path: scope.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: "machine-handover-(mirror-.*|.*-name-in-use|unsynchronized-request)"}
  - path: is-mirror.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: machine-handover-mirror-.*}
  - path: edits.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: machine-handover-mirror-.*-edit}
  - path: name-in-use.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: machine-handover-.*-name-in-use}
labels:
  - pairs:
      app.kubernetes.io/part-of: machine-handover
