# Each policy on edits looks at the object in the request alone. A paramRef to its counterpart would cost a pass over the fleet
# for each request, from a cache that lags.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - anchor.yaml
  - earlier-scale.yaml
  - gitops.yaml
  - in-use.yaml
  - launch-hints.yaml
  - mirror-mapi-edit.yaml
  - mirror-capi-edit.yaml
  - mirror-capi-pause.yaml
  - mirror-deletion.yaml
  - mirror-manifest.yaml
  - mirror-prune.yaml
  - name-in-use.yaml
  - not-adopted.yaml
  - old-copy.yaml
  - restored.yaml
  - unsynchronized-request.yaml
  - workloads.yaml
patches:
  - path: scope.patch.yaml
    target: {kind: .*Policy, name: "machine-handover-(mirror-.*|.*-name-in-use|name-to-check|restored.*|old-copy|active-deletion|evicting-taint|unsynchronized-request)"}
  - path: is-mirror.patch.yaml
    target: {kind: .*Policy, name: machine-handover-mirror-.*}
  - path: edits.patch.yaml
    target: {kind: .*Policy, name: "machine-handover-mirror-(.*-edit|manifest)"}
  - path: name-in-use.patch.yaml
    target: {kind: .*Policy, name: machine-handover-.*-name-in-use}
  - path: adoption.patch.yaml
    target: {kind: .*Policy, name: machine-handover-not-adopted.*}
labels:
  - pairs:
      app.kubernetes.io/part-of: machine-handover
