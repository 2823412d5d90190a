# Three replicas. They find the config and its secrets in /etc/lapsed, as they do under systemd:
#
#   kubectl create configmap lapsed --from-file=lapsed.toml
#   kubectl create secret generic lapsed --from-file=db-password
#   kubectl apply -f kubernetes.yaml
#
# After a change to either, run `kubectl rollout restart deployment/lapsed`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lapsed
  labels: &labels
    app.kubernetes.io/name: lapsed
spec:
  replicas: 3
  selector:
    matchLabels: *labels
  strategy:
    # An old replica stays until a new one has reached the database and the lock.
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: lapsed
          # Name the registry to which you have pushed the image.
          image: registry.invalid/lapsed:0.1.1
          env:
            - { name: LAPSED__METRICS__LISTEN, value: "0.0.0.0:9464" }
          ports:
            - { name: metrics, containerPort: 9464 }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
          resources:
            requests: { cpu: 20m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/lapsed, readOnly: true }
            # A large backlog is kept in a temporary file.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: lapsed }
              - secret: { name: lapsed, optional: true }
        - name: tmp
          emptyDir: {}
