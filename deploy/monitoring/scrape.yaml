# OpenShift's Prometheus already watches this namespace, and may get /metrics.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: machine-handover
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      app.kubernetes.io/part-of: machine-handover
  endpoints:
    - port: metrics
      scheme: https
      interval: 30s
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        caFile: /etc/prometheus/configmaps/serving-certs-ca-bundle/service-ca.crt
        serverName: machine-handover-metrics.openshift-machine-api.svc
      # Some of our metrics have labels called service and namespace.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
          targetLabel: job
