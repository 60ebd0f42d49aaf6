# Both give their targets job="pickwatch", which the alert rules select.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: pickwatch
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: { app.kubernetes.io/name: pickwatch }
  endpoints:
    - { port: metrics, interval: 15s }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pickwatch-sidecars
spec:
  jobLabel: pickwatch/sidecar
  selector:
    matchLabels: { pickwatch/sidecar: pickwatch }
  podMetricsEndpoints:
    - { port: pickwatch, interval: 15s }
