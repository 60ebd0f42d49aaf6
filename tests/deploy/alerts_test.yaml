# Cases for `promtool test rules`. A step is a minute, and "0+9x60" is 0, 9, 18 and so on for 60 more steps.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: two replicas that say BLOCK give one alert, which names the skill
    interval: 1m
    input_series:
      - &ready { series: 'pickwatch_ready{job="pickwatch", instance="a"}', values: 1x500 }
      - &busy { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0+9x500 }
      - { series: 'pickwatch_ready{job="pickwatch", instance="b"}', values: 1x60 }
      - { series: 'pickwatch_verdict{job="pickwatch", instance="a", selector="s", tag="v2", pickwatch_verdict="block"}', values: 0x20 1x40 }
      - { series: 'pickwatch_verdict{job="pickwatch", instance="b", selector="s", tag="v2", pickwatch_verdict="block"}', values: 0x20 1x40 }
      - { series: 'pickwatch_epsilon_ratio{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0.08x60 }
      - { series: 'pickwatch_baseline_info{job="pickwatch", instance="a", selector="s", tag="v2", baseline="v1"}', values: 1x60 }
      - { series: 'pickwatch_target_regressed{job="pickwatch", instance="a", selector="s", tag="v2", target="refund"}', values: _x21 1x39 }
      - { series: 'pickwatch_target_regressed{job="pickwatch", instance="b", selector="s", tag="v2", target="refund"}', values: _x21 1x39 }
      - { series: 'pickwatch_target_lost_to{job="pickwatch", instance="a", selector="s", tag="v2", target="refund", chosen="repay"}', values: _x21 1x39 }
      - { series: 'pickwatch_blocked_by{job="pickwatch", instance="a", selector="s", tag="v2", check="change"}', values: _x21 1x39 }
      - { series: 'pickwatch_blocked_by{job="pickwatch", instance="b", selector="s", tag="v2", check="change"}', values: _x21 1x39 }
      - { series: 'pickwatch_blocked_by{job="pickwatch", instance="a", selector="s", tag="v2", check="anchor"}', values: _x21 1x39 }
      - { series: 'pickwatch_example_info{job="pickwatch", instance="a", selector="s", tag="v2", target="a_bystander", chosen="other", id="t0"}', values: _x21 1x39 }
      - { series: 'pickwatch_example_info{job="pickwatch", instance="a", selector="s", tag="v2", target="refund", chosen="repay", id="t1", link="http://traces.example/t1"}', values: _x21 1x39 }
      - { series: 'pickwatch_slice_regressed{job="pickwatch", instance="a", selector="s", tag="v2", slice="tier=gold"}', values: _x21 1x39 }
      - { series: 'pickwatch_slice_regressed{job="pickwatch", instance="b", selector="s", tag="v2", slice="tier=gold"}', values: _x21 1x39 }
      - { series: 'pickwatch_agent_regressed{job="pickwatch", instance="a", selector="s", tag="v2", agent="billing"}', values: _x21 1x39 }
      - { series: 'pickwatch_agent_regressed{job="pickwatch", instance="b", selector="s", tag="v2", agent="billing"}', values: _x21 1x39 }
      - { series: 'pickwatch_tool_changed{job="pickwatch", instance="a", selector="s", tag="v2", tool="repay", change="added", within="release"}', values: _x21 1x39 }
    alert_rule_test:
      - { eval_time: 22m, alertname: PickwatchVersionBlocked }
      - eval_time: 26m
        alertname: PickwatchVersionBlocked
        exp_alerts:
          - exp_labels: { severity: critical, job: pickwatch, selector: s, tag: v2 }
            exp_annotations:
              summary: A version that is taking traffic has the verdict BLOCK.
              description: "v2 of s is blocked. The checks that block it: anchor, change. ε is 8%. The baseline is v1. refund got worse. refund loses most to repay. See http://traces.example/t1 for an example. It is worse for tier=gold. Agents that got worse: billing. Tools that changed: repay (added)."
      - { eval_time: 22m, alertname: PickwatchSkillRegressed }
      - eval_time: 26m
        alertname: PickwatchSkillRegressed
        exp_alerts:
          - exp_labels: { severity: warning, job: pickwatch, selector: s, tag: v2, target: refund }
            exp_annotations:
              summary: One skill is missed more often than under the baseline.
              description: refund is missed more often by v2 of s. ε over all skills is 8%. It loses most to repay. See http://traces.example/t1 for an example.
      - eval_time: 26m
        alertname: PickwatchSliceRegressed
        exp_alerts:
          - exp_labels: { severity: warning, job: pickwatch, selector: s, tag: v2, slice: tier=gold }
            exp_annotations:
              summary: &hurt One slice of the traffic, or one agent, gets more wrong picks than under the baseline.
              description: v2 of s is worse for tier=gold.
          - exp_labels: { severity: warning, job: pickwatch, selector: s, tag: v2, agent: billing }
            exp_annotations: { summary: *hurt, description: v2 of s is worse for billing. }

  - name: an early warning and a withheld verdict name their kind
    interval: 1m
    input_series:
      - *ready
      - *busy
      - { series: 'pickwatch_warning{job="pickwatch", instance="a", selector="s", tag="v2", sign="judge"}', values: _x21 1x59 }
      - { series: 'pickwatch_withheld{job="pickwatch", instance="a", selector="s", tag="v2", kind="sample"}', values: _x21 1x59 }
    alert_rule_test:
      - { eval_time: 22m, alertname: PickwatchEarlyWarning }
      - eval_time: 26m
        alertname: PickwatchEarlyWarning
        exp_alerts:
          - exp_labels: { severity: warning, job: pickwatch, selector: s, tag: v2, sign: judge }
            exp_annotations:
              summary: A sign that needs no gold label points to worse picks.
              description: v2 of s shows the judge warning.
      - { eval_time: 26m, alertname: PickwatchVerdictWithheld }
      - eval_time: 60m
        alertname: PickwatchVerdictWithheld
        exp_alerts:
          - exp_labels: { severity: info, job: pickwatch, selector: s, tag: v2, kind: sample }
            exp_annotations:
              summary: Something is wrong with the evidence on a version.
              description: The verdict on v2 of s is withheld, for a reason of the kind sample.

  - name: a verdict at its boundary fires once, and resolves once it has settled
    interval: 1m
    input_series:
      - *ready
      - *busy
      - series: 'pickwatch_verdict{job="pickwatch", instance="a", selector="s", tag="v2", pickwatch_verdict="block"}'
        values: 0x9 1 0 1 0 1 0 1 0 1 0 0x9 1 1 1 0 0 1 0x9 1 0 1 1 0x70
    promql_expr_test:
      # Firing at each of the 45 evaluations up to the last flip.
      - expr: count_over_time(ALERTS{tag="v2", alertstate="firing"}[44m30s])
        eval_time: 60m
        exp_samples:
          - labels: '{alertname="PickwatchVersionBlocked", alertstate="firing", severity="critical", job="pickwatch", selector="s", tag="v2"}'
            value: 45
      - { expr: 'ALERTS{tag="v2"}', eval_time: 80m }

  - name: a minute of BLOCK does not fire
    interval: 1m
    input_series:
      - *ready
      - *busy
      - { series: 'pickwatch_verdict{job="pickwatch", instance="a", selector="s", tag="v2", pickwatch_verdict="block"}', values: 0x20 1 0x20 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{tag="v2"}[1h])', eval_time: 40m }

  - name: a version that was rolled back stops alerting, though it stays blocked
    interval: 1m
    input_series:
      - *ready
      - { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0+9x10 90x120 }
      - { series: 'pickwatch_verdict{job="pickwatch", instance="a", selector="s", tag="v2", pickwatch_verdict="block"}', values: 1x130 }
    promql_expr_test:
      - { expr: 'count(ALERTS{tag="v2", alertstate="firing"})', eval_time: 20m, exp_samples: [{ value: 1 }] }
      - { expr: 'ALERTS{tag="v2"}', eval_time: 60m }

  - name: the version that a promotion retired is silent while it drains
    interval: 1m
    input_series:
      - *ready
      - *busy
      - { series: 'pickwatch_verdict{job="pickwatch", instance="a", selector="s", tag="v2", pickwatch_verdict="block"}', values: 1x30 }
      - { series: 'pickwatch_retired{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 1x30 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{tag="v2"}[1h])', eval_time: 30m }

  - name: drift and forgetting
    interval: 1m
    input_series:
      - *ready
      - *busy
      - { series: 'pickwatch_drift{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0x20 1x20 }
      - { series: 'pickwatch_drift_epsilon_ratio{job="pickwatch", instance="a", selector="s", tag="v2"}', values: _x21 0.12x20 }
      - { series: 'pickwatch_tool_changed{job="pickwatch", instance="a", selector="s", tag="v2", tool="repay", change="added", within="tag"}', values: 7x41 }
      - { series: 'pickwatch_tool_changed{job="pickwatch", instance="a", selector="s", tag="v2", tool="old", change="removed", within="release"}', values: 0x41 }
      - { series: 'pickwatch_forced_accuracy_ratio{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0.7x41 }
      - { series: 'pickwatch_diagnosis_info{job="pickwatch", instance="a", selector="s", tag="v2", diagnosis="MIS-SELECTION"}', values: 1x20 stale }
      - { series: 'pickwatch_diagnosis_info{job="pickwatch", instance="a", selector="s", tag="v2", diagnosis="FORGETTING + MIS-SELECTION"}', values: _x21 1x20 }
    alert_rule_test:
      - { eval_time: 20m, alertname: PickwatchEpsilonDrifting }
      - { eval_time: 20m, alertname: PickwatchSkillsForgotten }
      - eval_time: 30m
        alertname: PickwatchEpsilonDrifting
        exp_alerts:
          - exp_labels: &warning-on-v2 { severity: warning, job: pickwatch, selector: s, tag: v2 }
            exp_annotations:
              summary: A version picks wrong more often than it used to.
              description: "ε has drifted up to 12% in v2 of s. Tools that changed: repay (added)."
      - eval_time: 30m
        alertname: PickwatchSkillsForgotten
        exp_alerts:
          - exp_labels: *warning-on-v2
            exp_annotations:
              summary: Old skills fail more often even when the right one is forced.
              description: Forced accuracy has fallen to 70% in v2 of s.

  - name: the ceiling is passed only once the whole band is over it
    interval: 1m
    input_series:
      - *busy
      - { series: 'pickwatch_max_epsilon_ratio{job="pickwatch", instance="a"}', values: 0.05x30 }
      - { series: 'pickwatch_epsilon_lower_ratio{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0.04x10 0.06x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: PickwatchEpsilonAboveCeiling }
      - eval_time: 15m
        alertname: PickwatchEpsilonAboveCeiling
        exp_alerts:
          - exp_labels: *warning-on-v2
            exp_annotations:
              summary: A version is shown to pick wrong more often than the ceiling allows.
              description: ε is at least 6% in v2 of s, which is over the ceiling.

  - name: stale labels and a long wait, which the baseline and a retired version are spared
    interval: 1m
    input_series:
      - *busy
      - { series: 'pickwatch_last_label_timestamp_seconds{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0x420 }
      - { series: 'pickwatch_verdict{job="pickwatch", instance="a", selector="s", tag="v2", pickwatch_verdict="need_more_data"}', values: 1x420 }
      - { series: 'pickwatch_baseline_info{job="pickwatch", instance="a", selector="s", tag="v2", baseline="v1"}', values: 1x420 }
      - { series: 'pickwatch_selections_counted{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 40x420 }
      - { series: 'pickwatch_labels_needed{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 900x420 }
      - { series: 'pickwatch_baseline_labels_needed{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 50x420 }
      - { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="v1"}', values: 0+9x420 }
      - { series: 'pickwatch_selections_counted{job="pickwatch", instance="a", selector="s", tag="v1"}', values: 40x420 }
      - { series: 'pickwatch_baseline_info{job="pickwatch", instance="a", selector="s", tag="v1", baseline="v1"}', values: 1x420 }
      - { series: 'pickwatch_verdict{job="pickwatch", instance="a", selector="s", tag="v1", pickwatch_verdict="need_more_data"}', values: 1x420 }
      - { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="v0"}', values: 5x420 }
      - { series: 'pickwatch_last_label_timestamp_seconds{job="pickwatch", instance="a", selector="s", tag="v0"}', values: 0x420 }
    alert_rule_test:
      - { eval_time: 5h, alertname: PickwatchLabelsStale }
      - { eval_time: 5h, alertname: PickwatchVerdictStuck }
      - eval_time: 7h
        alertname: PickwatchLabelsStale
        exp_alerts:
          - exp_labels: *warning-on-v2
            exp_annotations:
              summary: A version that is taking traffic has stopped getting gold labels.
              description: v2 of s has had no gold label for 7h 0m 0s.
      - eval_time: 7h
        alertname: PickwatchVerdictStuck
        exp_alerts:
          - exp_labels: { severity: info, job: pickwatch, selector: s, tag: v2 }
            exp_annotations:
              summary: A version has long had the verdict NEED MORE DATA.
              description: v2 of s has had no verdict for 6h, with 40 labels counted. It needs about 900 more. Its baseline needs about 50 more.

  - name: new orphans alert, and old ones do not
    interval: 1m
    input_series:
      - { series: 'pickwatch_labels{job="pickwatch", instance="a", outcome="joined"}', values: 0+8x200 }
      - { series: 'pickwatch_labels{job="pickwatch", instance="a", outcome="orphaned"}', values: 500x100 502+2x100 }
    alert_rule_test:
      - { eval_time: 100m, alertname: PickwatchLabelsOrphaned }
      - eval_time: 190m
        alertname: PickwatchLabelsOrphaned
        exp_alerts:
          - exp_labels: &warning { severity: warning, job: pickwatch }
            exp_annotations:
              summary: Labels name decisions that never arrived.
              description: 20% of the labels of the last hour found no decision.

  - name: refused spans, failing requests and lag, over two replicas
    interval: 1m
    input_series:
      - { series: 'pickwatch_spans_total{job="pickwatch", instance="a", outcome="accepted"}', values: 0+400x60 }
      - { series: 'pickwatch_spans_total{job="pickwatch", instance="b", outcome="accepted"}', values: 0+500x60 }
      - { series: 'pickwatch_spans_total{job="pickwatch", instance="a", outcome="refused"}', values: 0+1x20 120+100x40 }
      - { series: 'pickwatch_requests_total{job="pickwatch", instance="a", outcome="accepted"}', values: 0+30x60 }
      - { series: 'pickwatch_requests_total{job="pickwatch", instance="b", outcome="unavailable"}', values: 0x20 10+10x40 }
      - { series: 'pickwatch_kafka_lag_records{job="pickwatch", instance="a"}', values: 50x20 20000x40 }
      - { series: 'pickwatch_kafka_lag_records{job="pickwatch", instance="b"}', values: 50x20 30000x40 }
    alert_rule_test:
      - { eval_time: 20m, alertname: PickwatchSpansRefused }
      - { eval_time: 20m, alertname: PickwatchRequestsFailing }
      - { eval_time: 25m, alertname: PickwatchKafkaLagging }
      - eval_time: 50m
        alertname: PickwatchSpansRefused
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: The sidecar is refusing spans.
              description: 10% of spans are refused or too old, and their decisions are lost.
      - eval_time: 50m
        alertname: PickwatchRequestsFailing
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: The sidecar is turning whole requests away.
              description: 25% of requests to the write ports fail.
      - eval_time: 50m
        alertname: PickwatchKafkaLagging
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: A replica is far behind Kafka.
              description: The slowest replica has 30k records left to read, so its verdicts are old.

  - name: one replica is enough, and none is not
    interval: 1m
    input_series:
      - { series: 'up{job="pickwatch", instance="a"}', values: 0x60 }
      - { series: 'up{job="pickwatch", instance="b"}', values: 1x40 0x20 }
      - { series: 'pickwatch_ready{job="pickwatch", instance="b"}', values: 1x20 0x20 }
    alert_rule_test:
      - { eval_time: 20m, alertname: PickwatchNotReady }
      - { eval_time: 40m, alertname: PickwatchAbsent }
      - eval_time: 30m
        alertname: PickwatchNotReady
        exp_alerts:
          - exp_labels: { severity: critical, job: pickwatch }
            exp_annotations:
              summary: No replica has verdicts that can be trusted.
              description: Every replica has been catching up or cut off from Kafka for 5m, so no rollout can pass.
      - eval_time: 50m
        alertname: PickwatchAbsent
        exp_alerts: &absent
          - exp_labels: { severity: critical, job: pickwatch }
            exp_annotations:
              summary: Prometheus cannot reach the sidecar.
              description: No replica has answered a scrape for 5m, so every other pickwatch alert is blind.

  - name: no target at all
    interval: 1m
    alert_rule_test:
      - { eval_time: 10m, alertname: PickwatchAbsent, exp_alerts: *absent }

  - name: a failed check of the archive gives one alert for two replicas, and a warning gives none
    interval: 1m
    input_series:
      - { series: 'pickwatch_archive_check{job="pickwatch", instance="a", check="audit_bias", status="fail"}', values: 0x9 1x10 }
      - { series: 'pickwatch_archive_check{job="pickwatch", instance="b", check="audit_bias", status="fail"}', values: 0x9 1x10 }
      - { series: 'pickwatch_archive_check{job="pickwatch", instance="a", check="exam", status="warn"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 11m, alertname: PickwatchArchiveUnsafe }
      - eval_time: 13m
        alertname: PickwatchArchiveUnsafe
        exp_alerts:
          - exp_labels: { severity: critical, job: pickwatch, check: audit_bias }
            exp_annotations:
              summary: The archive of learned rules is unsafe to seed from.
              description: The archive fails its audit_bias check.

  - name: a judge that flags nothing or everything is dead, once enough wrong picks show it
    interval: 1m
    input_series:
      - { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="silent"}', values: 0+9x30 }
      - { series: 'pickwatch_judge_recall_ratio{job="pickwatch", instance="a", selector="s", tag="silent"}', values: 0x30 }
      - { series: 'pickwatch_judge_false_block_ratio{job="pickwatch", instance="a", selector="s", tag="silent"}', values: 0x30 }
      - { series: 'pickwatch_selections_judged_wrong{job="pickwatch", instance="a", selector="s", tag="silent"}', values: 80x30 }
      - { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="shrill"}', values: 0+9x30 }
      - { series: 'pickwatch_judge_recall_ratio{job="pickwatch", instance="a", selector="s", tag="shrill"}', values: 1x30 }
      - { series: 'pickwatch_judge_false_block_ratio{job="pickwatch", instance="a", selector="s", tag="shrill"}', values: 0.98x30 }
      - { series: 'pickwatch_selections_judged_wrong{job="pickwatch", instance="a", selector="s", tag="shrill"}', values: 80x30 }
      - { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="useful"}', values: 0+9x30 }
      - { series: 'pickwatch_judge_recall_ratio{job="pickwatch", instance="a", selector="s", tag="useful"}', values: 0.3x30 }
      - { series: 'pickwatch_judge_false_block_ratio{job="pickwatch", instance="a", selector="s", tag="useful"}', values: 0.02x30 }
      - { series: 'pickwatch_selections_judged_wrong{job="pickwatch", instance="a", selector="s", tag="useful"}', values: 80x30 }
      - { series: 'pickwatch_selections{job="pickwatch", instance="a", selector="s", tag="young"}', values: 0+9x30 }
      - { series: 'pickwatch_judge_recall_ratio{job="pickwatch", instance="a", selector="s", tag="young"}', values: 0x30 }
      - { series: 'pickwatch_judge_false_block_ratio{job="pickwatch", instance="a", selector="s", tag="young"}', values: 0x30 }
      - { series: 'pickwatch_selections_judged_wrong{job="pickwatch", instance="a", selector="s", tag="young"}', values: 20x30 }
    alert_rule_test:
      - { eval_time: 9m, alertname: PickwatchJudgeDead }
      - eval_time: 15m
        alertname: PickwatchJudgeDead
        exp_alerts:
          - exp_labels: { severity: warning, job: pickwatch, selector: s, tag: silent }
            exp_annotations:
              summary: A judge flags wrong picks hardly more often than right ones.
              description: The judge of silent of s flags 0% of wrong picks and 0% of right ones.
          - exp_labels: { severity: warning, job: pickwatch, selector: s, tag: shrill }
            exp_annotations:
              summary: A judge flags wrong picks hardly more often than right ones.
              description: The judge of shrill of s flags 100% of wrong picks and 98% of right ones.

  - name: a replica that is catching up raises no violation that a reset may have cleared
    interval: 1m
    input_series:
      - *busy
      - { series: 'pickwatch_invariant_violations{job="pickwatch", instance="b", selector="s", tag="v2"}', values: 1x19 }
      - { series: 'pickwatch_ready{job="pickwatch", instance="b"}', values: 0x19 }
    alert_rule_test:
      - { eval_time: 15m, alertname: PickwatchInvariantViolated }

  - name: one violation fires at the first evaluation
    interval: 1m
    input_series:
      - *busy
      - { series: 'pickwatch_invariant_violations{job="pickwatch", instance="a", selector="s", tag="v2"}', values: 0x9 1x10 }
    alert_rule_test:
      - { eval_time: 9m, alertname: PickwatchInvariantViolated }
      - eval_time: 10m
        alertname: PickwatchInvariantViolated
        exp_alerts:
          - exp_labels: { severity: critical, job: pickwatch, selector: s, tag: v2 }
            exp_annotations:
              summary: A version left out something required, or picked something forbidden.
              description: 'v2 of s has broken an invariant. Decisions that did: 1.'
