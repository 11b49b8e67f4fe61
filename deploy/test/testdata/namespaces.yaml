apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: openshift-machine-api
      labels: {pod-security.kubernetes.io/warn: restricted}
  - {apiVersion: v1, kind: Namespace, metadata: {name: openshift-cluster-api}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: openshift-cluster-api-operator}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: openshift-config-managed}}
