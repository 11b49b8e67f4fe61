# OpenShift's service CA issues the certificate that this Service names.
apiVersion: v1
kind: Service
metadata:
  name: machine-handover-metrics
  namespace: openshift-machine-api
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: machine-handover-metrics-tls
spec:
  selector:
    app.kubernetes.io/part-of: machine-handover
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: machine-handover
  namespace: openshift-machine-api
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: machine-handover
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: openshift-monitoring
      ports:
        - port: 8443
  egress:
    # The API server is on the host network, where no selector can name it.
    - ports:
        - port: 6443
---
# AWS endpoints and proxies can be at any address and port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: machine-handover-mapi-machine
  namespace: openshift-machine-api
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: machine-handover-mapi-machine
  policyTypes: [Egress]
  egress:
    - {}
