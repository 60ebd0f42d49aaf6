# A replica in each of the agent's pods, so that prompts never leave the pod. They join the three of
# ../kafka, which outlive any rollout and answer its gate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kafka, agent.yaml]
