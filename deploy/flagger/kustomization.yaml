# Flagger tells a hook nothing that a pod could know of itself, and a promoted pod gets a new template hash.
# So the tag is the version label, copied from the pods to the hooks so that the two cannot differ.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [agent.yaml, canary.yaml]
replacements:
  - source:
      kind: Deployment
      name: agent
      fieldPath: spec.template.metadata.labels.[app.kubernetes.io/version]
    targets:
      - select: { kind: Canary, name: agent }
        fieldPaths:
          - spec.analysis.webhooks.[name=pickwatch-allows].metadata.tag
          - spec.analysis.webhooks.[name=pickwatch-blocks].metadata.tag
