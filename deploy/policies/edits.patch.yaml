# variables.edits lists the changed fields that sync would put back.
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
    # Clients differ on whether they send an empty struct.
    - name: specEdits
      expression: >-
        (variables.oldSpec.map(k, k) + variables.newSpec.map(k, k)).filter(k,
          k != 'authoritativeAPI' && variables.oldSpec[?k].orValue({}) != variables.newSpec[?k].orValue({}))
    - name: labelEdits
      expression: >-
        (variables.oldLabels.map(k, k) + variables.newLabels.map(k, k)).filter(k,
          variables.oldLabels[?k] != variables.newLabels[?k] &&
          k != 'app.kubernetes.io/instance' && !(k.split('/')[0] in variables.deliveryDomains))
    - name: annotationEdits
      expression: >-
        (variables.oldAnnotations.map(k, k) + variables.newAnnotations.map(k, k)).filter(k,
          variables.oldAnnotations[?k] != variables.newAnnotations[?k] &&
          !(k in ['kubectl.kubernetes.io/last-applied-configuration', 'cluster.x-k8s.io/paused']) &&
          !(k.split('/')[0] in variables.deliveryDomains))
    # sync leaves an AWSMachine's labels and annotations alone.
    - name: edits
      expression: >-
        variables.specEdits.map(k, 'spec.' + k) + (request.kind.kind == 'AWSMachine' ? [] :
          variables.labelEdits.map(k, 'the label ' + k) + variables.annotationEdits.map(k, 'the annotation ' + k))
