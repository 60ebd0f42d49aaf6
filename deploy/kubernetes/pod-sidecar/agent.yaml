apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: agent }
  template:
    metadata:
      labels: { app.kubernetes.io/name: agent, pickwatch/sidecar: pickwatch }
    spec:
      enableServiceLinks: false
      containers:
        - name: agent
          image: agent:1.0.0
          env:
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://127.0.0.1:4318" }
            - { name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf }
            - name: TAG
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['pod-template-hash']" }
            - { name: OTEL_RESOURCE_ATTRIBUTES, value: "service.name=agent,pickwatch.tag=$(TAG)" }
      initContainers:
        # A native sidecar stops after the agent, and so takes its last spans. It has no probes, since
        # trouble with Kafka must not take the agent out of service.
        - name: pickwatch
          image: pickwatch:0.1.0
          restartPolicy: Always
          args: [serve, --grpc, "127.0.0.1:4317", --http, "127.0.0.1:4318"]
          env:
            - name: PICKWATCH_ADMIN_TOKEN # or the agent could promote itself
              valueFrom:
                secretKeyRef: { name: pickwatch, key: admin-token }
            - name: PICKWATCH_READ_TOKEN
              valueFrom:
                secretKeyRef: { name: pickwatch, key: read-token, optional: true }
          envFrom:
            - configMapRef: { name: pickwatch }
          ports:
            - { name: pickwatch, containerPort: 9464 }
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: pickwatch, mountPath: /var/lib/pickwatch, subPath: state }
            - { name: pickwatch, mountPath: /tmp, subPath: tmp }
      volumes:
        - { name: pickwatch, emptyDir: {} }
