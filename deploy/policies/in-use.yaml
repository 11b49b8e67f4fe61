# Deletions that Cluster API carries out in another way than their author expects.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-active-deletion
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines, machinesets]
        operations: [DELETE]
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [awsmachines]
        operations: [DELETE]
  matchConditions:
    - name: is-active
      expression: "!oldObject.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue()"
  validations:
    - expression: >-
        dyn(request.options).?propagationPolicy.orValue('') != 'Orphan' && !dyn(request.options).?orphanDependents.orValue(false)
      reason: Forbidden
      message: >-
        Cluster API ignores --cascade=orphan, and would terminate the instances. To keep a set's Machines, hand the set back
        with "oc handover migrate --to MachineAPI", and delete it there
    - expression: >-
        request.kind.kind != 'AWSMachine' || !has(dyn(oldObject.spec).providerID) || has(dyn(oldObject.metadata).deletionTimestamp) ||
        !has(dyn(oldObject.metadata).ownerReferences) || oldObject.metadata.name == 'machine-handover-probe'
      reason: Forbidden
      message: CAPA would terminate the instance at once, with no drain. Delete its Machine instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-active-deletion
spec:
  policyName: machine-handover-active-deletion
  validationActions: [Deny]
---
# Another operator that ships Cluster API takes these along when it is uninstalled.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-crd-in-use
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
        resourceNames:
          - machines.machine.openshift.io
          - machinesets.machine.openshift.io
          - clusters.cluster.x-k8s.io
          - machines.cluster.x-k8s.io
          - machinesets.cluster.x-k8s.io
          - awsclusters.infrastructure.cluster.x-k8s.io
          - awsmachines.infrastructure.cluster.x-k8s.io
          - awsmachinetemplates.infrastructure.cluster.x-k8s.io
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        machine-handover uses this kind, and deleting its objects can terminate instances. Run "oc handover uninstall" first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-crd-in-use
spec:
  policyName: machine-handover-crd-in-use
  validationActions: [Deny]
---
# While it holds only mirrors, all of Cluster API may go.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machine-handover-cluster-in-use
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: openshift-cluster-api}
    resourceRules:
      - apiGroups: ["", cluster.x-k8s.io, infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [namespaces, clusters, awsclusters]
        operations: [DELETE]
  matchConditions:
    - name: holds-the-machine
      expression: request.kind.kind == 'Namespace' || oldObject.metadata.name == params.spec.clusterName
  validations:
    - expression: >-
        params.metadata.name == 'machine-handover-anchor' ||
        params.metadata.?annotations[?'cluster.x-k8s.io/paused'].orValue('') == 'machine-handover/mirror'
      reason: Forbidden
      messageExpression: >-
        'Cluster API runs Machines such as ' + params.metadata.name + ', and would terminate their instances. ' +
        'Hand them back with "oc handover migrate --all --to MachineAPI", or delete them first'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machine-handover-cluster-in-use
spec:
  policyName: machine-handover-cluster-in-use
  paramRef: {namespace: openshift-cluster-api, selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
