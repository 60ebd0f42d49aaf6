apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pickwatch
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: pickwatch }
