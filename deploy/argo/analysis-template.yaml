# Needs Argo Rollouts 1.8 or later. Use it as a step: in the background, an analysis that is still waiting
# when the last step ends counts as a success.
# Arguments go into a URL unchanged, so percent-encode any &, + or space.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: pickwatch
spec:
  args:
    - name: tag
    - name: baseline
    - { name: selector, value: "" } # blank asks for the least favourable of the tag's selectors
    - { name: server, value: "http://pickwatch.pickwatch.svc:9464" }
  metrics:
    - name: selection-verdict
      provider:
        web:
          url: "{{args.server}}/v1/verdict?tag={{args.tag}}&baseline={{args.baseline}}&selector={{args.selector}}"
          jsonPath: "{$.decision}"
      # With both conditions set, NEED MORE DATA is inconclusive, and is measured again.
      successCondition: result == "ALLOW"
      failureCondition: result == "BLOCK"
      failureLimit: 0
      # The first ALLOW ends the run. Without this, so would reaching `count`, as a success.
      consecutiveSuccessLimit: 1
      # After six hours with no verdict, the rollout pauses for a person.
      interval: 1m
      count: 360
      inconclusiveLimit: 360
      # Errors are retried every 10 s, so the sidecar can be away for five minutes before the rollout aborts.
      consecutiveErrorLimit: 30
