apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scrape.yaml
  - alerts.yaml
labels:
  - pairs:
      app.kubernetes.io/part-of: machine-handover
