- op: add
  path: /spec/matchConstraints/namespaceSelector
  value:
    matchLabels: {kubernetes.io/metadata.name: openshift-cluster-api}
- op: add
  path: /spec/matchConditions
  value:
    - name: gains-a-set
      expression: >-
        dyn(object.metadata).?ownerReferences.orValue([]).exists(owner, owner.kind == 'MachineSet') &&
        !dyn(oldObject.metadata).?ownerReferences.orValue([]).exists(owner, owner.kind == 'MachineSet')
