# Stand-ins for the parts of OpenShift that the takeover changes, and for some that it must not.
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
spec:
  clusterID: 00000000-0000-4000-8000-000000000000
  overrides:
    - {group: apps, kind: Deployment, namespace: elsewhere, name: other, unmanaged: true}
    - {group: apps, kind: Deployment, namespace: openshift-machine-api, name: machine-api-operator, unmanaged: false}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: openshift-machine-api, name: machine-api-operator}
spec:
  selector: {matchLabels: {app: machine-api-operator}}
  template:
    metadata: {labels: {app: machine-api-operator}}
    spec:
      containers:
        - {name: operator, image: stock}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: openshift-cluster-api-operator, name: capi-operator}
spec:
  selector: {matchLabels: {app: capi-operator}}
  template:
    metadata: {labels: {app: capi-operator}}
    spec:
      containers:
        - {name: operator, image: stock}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: openshift-cluster-api-operator, name: capi-installer}
spec:
  selector: {matchLabels: {app: capi-installer}}
  template:
    metadata: {labels: {app: capi-installer}}
    spec:
      containers:
        - {name: installer, image: stock}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: openshift-machine-api, name: machine-api-controllers}
spec:
  selector: {matchLabels: {app: machine-api-controllers}}
  template:
    metadata: {labels: {app: machine-api-controllers}}
    spec:
      containers:
        - {name: machineset-controller, image: stock, args: [--leader-elect=true]}
        - {name: machine-controller, image: stock, env: [{name: NODE_NAME, value: a}, {name: HTTPS_PROXY, value: proxy.example.com}]}
        - {name: nodelink-controller, image: stock}
        - {name: machine-healthcheck-controller, image: stock}
        - {name: kube-rbac-proxy-machine-mtrc, image: stock}
        - {name: kube-rbac-proxy-mhc-mtrc, image: stock}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: openshift-cluster-api, name: capi-controllers}
spec:
  selector: {matchLabels: {app: capi-controllers}}
  template:
    metadata: {labels: {app: capi-controllers}}
    spec:
      containers:
        - {name: capi-controllers, image: stock}
        - {name: machine-api-migration, image: stock}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: stock-with-exemption}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [machines], operations: [UPDATE]}]
  matchConditions:
    - {name: others, expression: "request.userInfo.username != 'system:serviceaccount:openshift-cluster-api:capi-controllers'"}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: stock-with-exemption}
spec: {policyName: stock-with-exemption, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: stock-for-everyone}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [machines], operations: [UPDATE]}]
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: stock-for-everyone}
spec: {policyName: stock-for-everyone, validationActions: [Deny]}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {namespace: openshift-machine-api, name: cluster-api-provider-aws-leader}
spec: {holderIdentity: stock, leaseDurationSeconds: 120}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {namespace: openshift-machine-api, name: cluster-api-provider-machineset-leader}
spec: {holderIdentity: stock, leaseDurationSeconds: 120}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {namespace: openshift-machine-api, name: cluster-api-provider-nodelink-leader}
spec: {holderIdentity: stock, leaseDurationSeconds: 120}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {namespace: openshift-machine-api, name: cluster-api-provider-healthcheck-leader}
spec: {holderIdentity: stock, leaseDurationSeconds: 120}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {namespace: openshift-cluster-api, name: machine-api-migration-leader}
spec: {holderIdentity: stock, leaseDurationSeconds: 120}
