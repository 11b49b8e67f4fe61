- op: add
  path: /spec/matchConditions/-
  value: {name: same-name, expression: "params.metadata.name == object.metadata.?name.orValue('')"}
- op: add
  path: /spec/variables
  value:
    # A restored mirror comes back as a mirror, whatever its spec asks for.
    - name: acts
      expression: >-
        object.spec.?authoritativeAPI.orValue('MachineAPI') == 'MachineAPI' &&
        !object.metadata.?annotations[?'machine-handover.io/mirror'].orValue('').contains('"name":"' + object.metadata.name + '"')
    # The second is a mirror as OpenShift's own controllers leave it.
    - name: otherIsMirror
      expression: >-
        params.metadata.?annotations[?'machine-handover.io/mirror'].hasValue() ||
        params.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() &&
        'sync.machine.openshift.io/finalizer' in dyn(params.metadata).?finalizers.orValue([])
- op: add
  path: /spec/validations
  value:
    - expression: "!variables.acts || variables.otherIsMirror"
      reason: Forbidden
      messageExpression: >-
        'Cluster API runs a ' + request.kind.kind + ' named ' + object.metadata.name + ', and both would act. ' +
        'To create a mirror of it, set spec.authoritativeAPI to ClusterAPI. Otherwise remove this manifest, or use another name'
