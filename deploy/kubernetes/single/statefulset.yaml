apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pickwatch
  labels: { app.kubernetes.io/name: pickwatch }
spec:
  replicas: 1
  serviceName: pickwatch-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: pickwatch }
  template:
    metadata:
      labels: { app.kubernetes.io/name: pickwatch }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service called pickwatch would add PICKWATCH_* variables
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: pickwatch
          image: pickwatch:0.1.0
          args: [serve]
          env:
            - name: PICKWATCH_TOKEN
              valueFrom:
                secretKeyRef: { name: pickwatch, key: token }
            - name: PICKWATCH_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: pickwatch, key: admin-token }
            - name: PICKWATCH_READ_TOKEN
              valueFrom:
                secretKeyRef: { name: pickwatch, key: read-token, optional: true }
          ports:
            - { name: otlp-grpc, containerPort: 4317 }
            - { name: otlp-http, containerPort: 4318 }
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/pickwatch }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
