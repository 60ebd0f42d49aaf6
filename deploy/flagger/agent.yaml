apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: agent }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: agent
        # Change it with every change to the pod or its config. An old value brings its old verdict.
        app.kubernetes.io/version: v1.0.0
    spec:
      containers:
        - name: agent
          image: agent:1.0.0
          ports: [{ containerPort: 8080 }]
          env:
            - name: VERSION
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['app.kubernetes.io/version']" }
            - { name: OTEL_RESOURCE_ATTRIBUTES, value: "service.name=agent,service.version=$(VERSION)" }
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318" }
            - { name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf }
