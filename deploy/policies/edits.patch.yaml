# variables.edits lists the changed fields that sync would put back. It leaves out those that sync forwards.
- op: add
  path: /spec/variables
  value:
    - {name: oldSpec, expression: dyn(oldObject.spec)}
    - {name: newSpec, expression: dyn(object.spec)}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: newLabels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: newAnnotations, expression: "object.metadata.?annotations.orValue({})"}
    # Conversion leaves the keys of GitOps tools to the object that has them.
    - name: deliveryDomains
      expression: >-
        ['argocd.argoproj.io', 'kustomize.toolkit.fluxcd.io', 'helm.toolkit.fluxcd.io', 'meta.helm.sh',
         'config.kubernetes.io', 'config.k8s.io', 'applyset.kubernetes.io', 'apps.open-cluster-management.io']
    - {name: ofMachineAPI, expression: "request.kind.group == 'machine.openshift.io'"}
    - name: autoscaled
      expression: >-
        request.kind.kind == 'MachineSet' && [variables.oldAnnotations, variables.newAnnotations].exists(annotations,
          annotations[?(request.kind.group + '/cluster-api-autoscaler-node-group-max-size')].orValue('') != '')
    - name: templateChanges
      expression: >-
        (variables.oldSpec.?template.?metadata.orValue({}) == variables.newSpec.?template.?metadata.orValue({}) ? [] : ['metadata']) +
        [variables.oldSpec.?template.?spec.orValue({})].map(before, [variables.newSpec.?template.?spec.orValue({})].map(after,
          (before.map(k, k) + after.map(k, k)).filter(k, before[?k].orValue({}) != after[?k].orValue({})))[0])[0]
    # The machine-config operator writes a whole providerSpec in its own spelling, so it may change all of that, and
    # nothing else in the template. sync forwards the image and the Secret.
    - name: newBootImage
      expression: >-
        request.userInfo.username == 'system:serviceaccount:openshift-machine-config-operator:machine-config-controller' &&
        request.kind.kind == 'MachineSet' && variables.ofMachineAPI && variables.templateChanges.all(k, k == 'providerSpec')
    # From forwardedFields, by: go test ./internal/core/plan -update
    - name: forwardedAnnotations
      expression: >-
        (request.kind.kind == 'Machine' && variables.ofMachineAPI ? [
          'machine.openshift.io/delete-machine',
          'machine.openshift.io/cluster-api-delete-machine'] : []) +
        (request.kind.kind == 'Machine' && !variables.ofMachineAPI ? [
          'cluster.x-k8s.io/delete-machine'] : []) +
        (request.kind.kind == 'Machine' && variables.ofMachineAPI ? [
          'machine.openshift.io/exclude-node-draining'] : []) +
        (request.kind.kind == 'Machine' && !variables.ofMachineAPI ? [
          'machine.openshift.io/exclude-node-draining'] : []) +
        (request.kind.kind == 'MachineSet' && variables.ofMachineAPI && variables.autoscaled ? [
          'machine.openshift.io/cluster-api-autoscaler-node-group-min-size',
          'machine.openshift.io/cluster-api-autoscaler-node-group-max-size',
          'autoscaling.openshift.io/machineautoscaler',
          'capacity.cluster-autoscaler.kubernetes.io',
          'machine.openshift.io/vCPU',
          'machine.openshift.io/memoryMb',
          'machine.openshift.io/GPU',
          'machine.openshift.io/maxPods'] : [])
    - name: forwardedSpec
      expression: >-
        (request.kind.kind == 'Machine' && variables.ofMachineAPI ? [
          'lifecycleHooks'] : []) +
        (request.kind.kind == 'MachineSet' && variables.ofMachineAPI && variables.autoscaled ? [
          'replicas'] : []) +
        (request.kind.kind == 'MachineSet' && !variables.ofMachineAPI && variables.autoscaled ? [
          'replicas'] : []) +
        (request.kind.kind == 'MachineSet' && variables.ofMachineAPI && variables.newBootImage ? [
          'template'] : [])
    # End of what that writes.
    # Clients differ on whether they send an empty struct.
    - name: specChanges
      expression: >-
        (variables.oldSpec.map(k, k) + variables.newSpec.map(k, k)).filter(k,
          k != 'authoritativeAPI' && variables.oldSpec[?k].orValue({}) != variables.newSpec[?k].orValue({}))
    - {name: specEdits, expression: "variables.specChanges.filter(k, !(k in variables.forwardedSpec))"}
    - name: labelEdits
      expression: >-
        (variables.oldLabels.map(k, k) + variables.newLabels.map(k, k)).filter(k,
          variables.oldLabels[?k] != variables.newLabels[?k] &&
          k != 'app.kubernetes.io/instance' && !(k.split('/')[0] in variables.deliveryDomains))
    - name: annotationChanges
      expression: >-
        (variables.oldAnnotations.map(k, k) + variables.newAnnotations.map(k, k)).filter(k,
          variables.oldAnnotations[?k] != variables.newAnnotations[?k] &&
          !(k in ['kubectl.kubernetes.io/last-applied-configuration', 'cluster.x-k8s.io/paused']) &&
          !(k in ['machine-handover.io/request', 'machine-handover.io/retire', 'machine-handover.io/earlier-scale']) &&
          !(k in ['machine-handover.io/roll', 'machine-handover.io/guarded']) &&
          !(k.split('/')[0] in variables.deliveryDomains))
    - name: annotationEdits
      expression: >-
        variables.annotationChanges.filter(k, !(k in variables.forwardedAnnotations) && !(k.split('/')[0] in variables.forwardedAnnotations))
    # sync leaves an AWSMachine's labels and annotations alone.
    - name: edits
      expression: >-
        variables.specEdits.map(k, 'spec.' + k) + (request.kind.kind == 'AWSMachine' ? [] :
          variables.labelEdits.map(k, 'the label ' + k) + variables.annotationEdits.map(k, 'the annotation ' + k))
    # All that a request for MachineAPI must leave alone.
    - name: changes
      expression: >-
        variables.specChanges.filter(k, k != 'template' || variables.templateChanges.exists(field, field != 'authoritativeAPI')).map(k, 'spec.' + k) +
        variables.labelEdits.map(k, 'the label ' + k) + variables.annotationChanges.map(k, 'the annotation ' + k)
