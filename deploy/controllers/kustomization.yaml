apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - sync.yaml
  - migrate.yaml
  - mapi-machine.yaml
  - common-rbac.yaml
  - autoscaler-rbac.yaml
  - drain-rbac.yaml
  - network.yaml
patches:
  - path: pod.patch.yaml
    target:
      kind: Deployment
labels:
  - pairs:
      app.kubernetes.io/part-of: machine-handover
    includeTemplates: true
