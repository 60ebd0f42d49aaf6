# Three replicas that share their state through a Kafka cluster of yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../single, disruption-budget.yaml]
replicas:
  - { name: pickwatch, count: 3 }
configMapGenerator:
  # Verdict settings go here too, since every replica and pod sidecar must have the same.
  - name: pickwatch
    literals: [PICKWATCH_KAFKA=kafka:9092]
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{ configMapRef: { name: pickwatch } }]
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: { matchLabels: { app.kubernetes.io/name: pickwatch } }
