- op: add
  path: /spec/matchConstraints/namespaceSelector
  value:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: [openshift-machine-api, openshift-cluster-api]}
# Exempt: our controllers, health checks, Cluster API's controllers, and those that collect garbage.
- op: add
  path: /spec/matchConditions/0
  value:
    name: not-a-controller
    expression: >-
      !(request.userInfo.username in [
        'system:serviceaccount:openshift-machine-api:machine-handover-sync',
        'system:serviceaccount:openshift-machine-api:machine-handover-migrate',
        'system:serviceaccount:openshift-machine-api:machine-api-controllers',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:kube-controller-manager'
      ]) && !request.userInfo.username.startsWith('system:serviceaccount:openshift-cluster-api:')
