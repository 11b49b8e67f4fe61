# The garbage collector would delete the members before sync can release them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-foreground-deletion
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: [DELETE]
  validations:
    - expression: dyn(request.options).?propagationPolicy.orValue('') != 'Foreground'
      reason: Forbidden
      message: >-
        this is a mirror, and deleting it in the foreground would delete its Machines, which can terminate their
        instances. Use "oc handover retire", or delete it with --cascade=background
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-foreground-deletion
spec:
  policyName: machine-handover-mirror-foreground-deletion
  validationActions: [Deny]
---
# When a manifest leaves Git, the tool deletes what has become a mirror, unless that has its guard.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-mirror-prune
spec:
  matchConditions: []
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [DELETE]
  variables:
    - name: tracked
      expression: >-
        [oldObject.metadata.?labels.orValue({}), oldObject.metadata.?annotations.orValue({})].exists(keys, keys.exists(key,
          key == 'app.kubernetes.io/instance' || key.split('/')[0] in [
            'argocd.argoproj.io', 'kustomize.toolkit.fluxcd.io', 'helm.toolkit.fluxcd.io', 'meta.helm.sh',
            'config.k8s.io', 'applyset.kubernetes.io', 'apps.open-cluster-management.io']))
  validations:
    - expression: >-
        request.kind.kind == 'Machine' || request.kind.group != 'machine.openshift.io' || !variables.tracked ||
        oldObject.metadata.?annotations[?'machine-handover.io/request'].orValue('').contains('"retires":true')
      reason: Forbidden
      messageExpression: >-
        'this is a mirror, and this looks like a GitOps prune, which would cost the set its autoscaler and health checks. ' +
        'To drop the Machine API copy, run "oc handover retire ' + oldObject.metadata.name + '"'
    - expression: >-
        request.kind.kind == 'MachineSet' || dyn(oldObject.metadata).?ownerReferences.orValue([]).exists(owner, owner.kind == 'MachineSet') ||
        !variables.tracked && dyn(request.options).?propagationPolicy.orValue('') != 'Foreground'
      reason: Forbidden
      messageExpression: >-
        'this is a mirror, and this looks like a GitOps prune, which would terminate the instance. To drop only the Machine API copy, run ' +
        '"oc handover retire machine/' + oldObject.metadata.name + '". To terminate the instance, delete the Machine of the other API'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-mirror-prune
spec:
  policyName: machine-handover-mirror-prune
  validationActions: [Deny]
