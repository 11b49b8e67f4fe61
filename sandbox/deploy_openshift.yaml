# What deploy/ expects to find on OpenShift.
apiVersion: v1
kind: Namespace
metadata:
  name: openshift-machine-api
  labels: {pod-security.kubernetes.io/warn: restricted}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-cluster-api}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-cluster-api-operator}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-config-managed}}
---
# With none of the rights that OpenShift gives it, so that ours must suffice.
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: openshift-machine-api, name: machine-api-controllers}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: openshift-machine-api, name: prometheus}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:monitoring"}
subjects: [{kind: ServiceAccount, namespace: openshift-machine-api, name: prometheus}]
---
# Stand-ins for the Prometheus operator's CRDs, so that all of deploy/ can be applied. They validate nothing.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicemonitors.monitoring.coreos.com
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: prometheusrules.monitoring.coreos.com
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PrometheusRule, plural: prometheusrules}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
