# Completes a new AWSMachine from what mapi-machine has found in EC2. internal/controllers/mapimachine/hints has the why
# and the format.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: machine-handover-launch-hints
spec:
  reinvocationPolicy: Never
  failurePolicy: Fail
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: openshift-cluster-api}
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [awsmachines]
        operations: [CREATE]
  matchConditions:
    - name: will-launch
      expression: >-
        !has(dyn(object.spec).providerID) && !object.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() &&
        params.metadata.?annotations[?'machine-handover.io/launch-hints'].orValue('').startsWith('v1\n')
  variables:
    - {name: spec, expression: dyn(object.spec)}
    - {name: hints, expression: "string(params.metadata.annotations['machine-handover.io/launch-hints']).split('\\n')"}
    - name: sets
      expression: >-
        dyn(object.metadata).?ownerReferences.orValue([]).map(owner, owner.name) + [
          object.metadata.?labels[?'cluster.x-k8s.io/set-name'].orValue(''),
          object.metadata.?annotations[?'machine-handover.io/surge'].orValue('').replace('v1/', '')]
    - name: requiresIMDSv2
      expression: >-
        variables.sets.exists(set, 'set\t' + set + '\t=\trequired' in variables.hints) ||
        !has(variables.spec.instanceMetadataOptions) &&
          ['account', 'image\t' + variables.spec.?ami.?id.orValue('')].exists(key, key + '\t=\trequired' in variables.hints)
    - name: groups
      expression: >-
        variables.spec.?additionalSecurityGroups.orValue([]).filter(group, has(group.filters))
          .map(group, 'groups\t' + group.filters.map(f, f.name + '\t' + f.values.join('\t')).join('\t&\t') + '\t=\t')
          .map(key, variables.hints.filter(hint, hint.startsWith(key)).map(hint, hint.substring(size(key))).join(','))
          .join(',').split(',')
          .filter(id, id != '' && !variables.spec.additionalSecurityGroups.exists(group, group.?id.orValue('') == id))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.requiresIMDSv2 ? [] :
          (has(variables.spec.instanceMetadataOptions) ? [] : [JSONPatch{op: 'add', path: '/spec/instanceMetadataOptions', value: {}}]) +
          [JSONPatch{op: 'add', path: '/spec/instanceMetadataOptions/httpTokens', value: 'required'}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.groups) == 0 ? [] :
          variables.groups.map(id, JSONPatch{op: 'add', path: '/spec/additionalSecurityGroups/-', value: {'id': id}}) +
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/machine-handover.io~1hinted-groups', value: 'v1/' + variables.groups.join(',')}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: machine-handover-launch-hints
spec:
  policyName: machine-handover-launch-hints
  paramRef: {namespace: openshift-cluster-api, name: machine-handover-anchor, parameterNotFoundAction: Allow}
