# Rights for the people who use the plugin. They bind nobody: docs/plugin.md shows how.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - reader.yaml
  - operator.yaml
  - rescuer.yaml
