# One replica. Do not scale it: without Kafka, each replica would judge only the spans that reached it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, services.yaml]
