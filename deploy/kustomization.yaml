# Everything, for `oc apply -k`. docs/install.md shows how to name your image, and how to leave monitoring out.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - controllers
components:
  - policies
  - monitoring
