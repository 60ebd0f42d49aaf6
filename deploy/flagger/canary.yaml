apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: agent
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: agent }
  service: { port: 8080 }
  analysis:
    interval: 1m
    threshold: 5
    stepWeight: 10
    maxWeight: 20
    # With no `baseline`, the sidecar takes the tag that was busiest when the canary began: the primary's.
    webhooks:
      - name: pickwatch-allows
        type: confirm-promotion
        url: http://pickwatch.pickwatch.svc:9464/v1/flagger/confirm-promotion
        metadata: { tag: set-by-kustomize }
      - name: pickwatch-blocks
        type: rollback
        url: http://pickwatch.pickwatch.svc:9464/v1/flagger/rollback
        metadata: { tag: set-by-kustomize }
