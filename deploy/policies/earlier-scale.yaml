# A scale of the target stands if it follows the request, and is undone if it came first. While sync is down only the API
# server sees that order, so it notes it. Without the note, migrate refuses a request whose target has been scaled.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: machine-handover-earlier-scale
spec:
  reinvocationPolicy: Never
  failurePolicy: Ignore
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet}
  matchConstraints:
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: [UPDATE]
  matchConditions:
    - name: is-a-request
      expression: params.metadata.name == object.metadata.name && dyn(object.spec).?authoritativeAPI != dyn(oldObject.spec).?authoritativeAPI
  variables:
    - {name: ofMachineAPI, expression: "dyn(oldObject.spec).?replicas.orValue(1)"}
    - {name: ofClusterAPI, expression: "dyn(params.spec).?replicas.orValue(1)"}
    - name: count
      expression: >-
        variables.ofMachineAPI == variables.ofClusterAPI ? '' :
        string(dyn(object.spec).?authoritativeAPI.orValue('') == 'ClusterAPI' ? variables.ofClusterAPI : variables.ofMachineAPI)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/machine-handover.io~1earlier-scale', value: 'v1/' + variables.count}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: machine-handover-earlier-scale
spec:
  policyName: machine-handover-earlier-scale
  paramRef: {namespace: openshift-cluster-api, selector: {}, parameterNotFoundAction: Allow}
