# When a server-side apply drops a field that it owned, the default takes its place. Flux makes itself the owner of all that
# kubectl has written, so it would ask for MachineAPI though no manifest says so.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: machine-handover-unasked-return
spec:
  reinvocationPolicy: Never
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [UPDATE]
  matchConditions:
    - name: is-left-to-the-default
      expression: >-
        dyn(oldObject.spec).?authoritativeAPI.orValue('') == 'ClusterAPI' && dyn(object.spec).?authoritativeAPI.orValue('') != 'ClusterAPI' &&
        [dyn(object.metadata).?managedFields.orValue([])].all(owners,
          owners.exists(owner, owner.operation == 'Apply' && owner.manager == dyn(request.options).?fieldManager.orValue('')) &&
          !owners.exists(owner, owner.?fieldsV1[?'f:spec'][?'f:authoritativeAPI'].hasValue()))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/authoritativeAPI', value: 'ClusterAPI'}]"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: machine-handover-unasked-return
spec:
  policyName: machine-handover-unasked-return
---
# A manifest names the template that a set had before the machine-config operator gave it a new boot image. Applying that
# again leaves the image and its user data. oc patch and oc edit can still go back.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: machine-handover-boot-image
spec:
  reinvocationPolicy: Never
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [machinesets]
        operations: [UPDATE]
  matchConditions:
    - name: names-the-superseded-template
      expression: >-
        oldObject.metadata.?annotations[?'machine-handover.io/superseded'].orValue('') ==
          'v1/' + dyn(object.spec).template.spec.infrastructureRef.name + '/' + dyn(oldObject.spec).template.spec.infrastructureRef.name
    - name: is-a-manifest
      expression: >-
        [dyn(request.options).?fieldManager.orValue('')].all(manager,
          !(manager in ['kubectl-patch', 'kubectl-edit']) && !manager.startsWith('machine-handover-'))
  variables:
    - {name: kept, expression: dyn(oldObject.spec).template.spec}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) + [
            JSONPatch{op: 'add', path: '/metadata/annotations/machine-handover.io~1superseded', value: oldObject.metadata.annotations['machine-handover.io/superseded']},
            JSONPatch{op: 'add', path: '/spec/template/spec/infrastructureRef/name', value: variables.kept.infrastructureRef.name},
            JSONPatch{op: 'add', path: '/spec/template/spec/bootstrap', value: variables.kept.bootstrap}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: machine-handover-boot-image
spec:
  policyName: machine-handover-boot-image
