- op: add
  path: /spec/matchConditions/-
  value: {name: same-name, expression: "params.metadata.name == object.metadata.?name.orValue('')"}
- op: add
  path: /spec/variables
  value:
    - {name: mapi, expression: "request.kind.group == 'machine.openshift.io' ? dyn(object) : dyn(params)"}
    - {name: capi, expression: "request.kind.group == 'machine.openshift.io' ? dyn(params) : dyn(object)"}
    # A restored mirror comes back as a mirror, whatever its spec asks for.
    - name: mapiActs
      expression: >-
        request.kind.group != 'machine.openshift.io' && variables.mapi.?status.?authoritativeAPI.hasValue() ?
        variables.mapi.status.authoritativeAPI != 'ClusterAPI' :
        variables.mapi.spec.?authoritativeAPI.orValue('MachineAPI') == 'MachineAPI' &&
        !variables.mapi.metadata.?annotations[?'machine-handover.io/mirror'].orValue('').contains('"name":"' + object.metadata.name + '"')
    - {name: capiPaused, expression: "variables.capi.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue()"}
    # The second is a mirror as OpenShift's own controllers leave it.
    - name: capiIsMirror
      expression: >-
        variables.capi.metadata.?annotations[?'machine-handover.io/mirror'].hasValue() ||
        variables.capiPaused && 'sync.machine.openshift.io/finalizer' in variables.capi.metadata.?finalizers.orValue([])
- op: add
  path: /spec/validations
  value:
    - expression: "request.kind.group != 'machine.openshift.io' || !variables.mapiActs || variables.capiIsMirror"
      reason: Forbidden
      messageExpression: >-
        'Cluster API runs a ' + request.kind.kind + ' named ' + object.metadata.name + ', and both would act. ' +
        'To go back, run "oc handover migrate --to MachineAPI --unretire" first. To create a mirror of it, set spec.authoritativeAPI to ClusterAPI. ' +
        'Otherwise remove this manifest, or use another name'
    - expression: "request.kind.group == 'machine.openshift.io' || !variables.mapiActs || variables.capiPaused"
      reason: Forbidden
      messageExpression: >-
        'Machine API runs a ' + request.kind.kind + ' named ' + object.metadata.name + ', and both would act. ' +
        'Hand it over with "oc handover migrate" before you apply this manifest, or use another name'
