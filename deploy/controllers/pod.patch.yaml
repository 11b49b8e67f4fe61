# What the three Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: all
spec:
  replicas: 1
  template:
    metadata:
      annotations:
        openshift.io/required-scc: restricted-v2
    spec:
      # On the control plane, so that they can replace every worker.
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/part-of: machine-handover
          matchLabelKeys: [app.kubernetes.io/name]
      priorityClassName: system-cluster-critical
      # Longer than the 30 s that a controller has to finish its work, after which it releases its Leases.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: machine-handover
          args:
            - --leader-elect
            # What OpenShift asks of its components, so that they outlast a minute without an API server.
            - --leader-elect-lease-duration=137s
            - --leader-elect-renew-deadline=107s
            - --leader-elect-retry-period=26s
            - --health-probe-bind-address=:9440
            - --metrics-bind-address=:8443
            - --metrics-cert-dir=/etc/tls/private
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: metrics, containerPort: 8443}
            - {name: health, containerPort: 9440}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          # No limits: memory follows the size of the fleet.
          resources:
            requests: {cpu: 10m, memory: 96Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: metrics-tls, mountPath: /etc/tls/private, readOnly: true}
      volumes:
        - name: metrics-tls
          secret:
            secretName: machine-handover-metrics-tls
