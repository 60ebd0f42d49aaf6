apiVersion: v1
kind: Service
metadata:
  name: pickwatch
  labels: { app.kubernetes.io/name: pickwatch }
spec:
  selector: { app.kubernetes.io/name: pickwatch }
  ports:
    - { name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: grpc }
    - { name: otlp-http, port: 4318, targetPort: otlp-http }
    - { name: metrics, port: 9464, targetPort: metrics }
---
apiVersion: v1
kind: Service
metadata:
  name: pickwatch-replicas
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: pickwatch }
