apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: agent
spec:
  replicas: 5
  selector:
    matchLabels: { app.kubernetes.io/name: agent }
  strategy:
    canary:
      steps:
        - setWeight: 20
        - analysis:
            templates:
              - templateName: pickwatch
            args:
              - name: tag
                valueFrom: { podTemplateHashValue: Latest }
              - name: baseline
                valueFrom: { podTemplateHashValue: Stable }
  template:
    metadata:
      labels: { app.kubernetes.io/name: agent }
    spec:
      containers:
        - name: agent
          image: agent:1.0.0
          env:
            - name: TAG
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['rollouts-pod-template-hash']" }
            - { name: OTEL_RESOURCE_ATTRIBUTES, value: "service.name=agent,pickwatch.tag=$(TAG)" }
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318" }
            - { name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf }
