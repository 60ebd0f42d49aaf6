route:
  receiver: on-call
  group_by: [alertname, namespace, job, selector, tag]

receivers:
  # Add webhook_configs, slack_configs or the like. Until then, alerts show only in Alertmanager's own page.
  - name: on-call

inhibit_rules:
  # A blocked version needs one notification, not one more for each cause.
  - source_matchers: [alertname="PickwatchVersionBlocked"]
    target_matchers: ['alertname=~"Pickwatch(SkillRegressed|SliceRegressed|EpsilonAboveCeiling)"']
    equal: [namespace, job, selector, tag]
