# Generated from deploy/mixin by `make deploy-files`.
apiVersion: "monitoring.coreos.com/v1"
kind: "PrometheusRule"
metadata:
  name: "pickwatch"
spec:
  groups:
  - name: "pickwatch-verdicts"
    rules:
    - expr: |
        max by (namespace, job, selector, tag) (pickwatch_selections{job="pickwatch"})
        unless
        max by (namespace, job, selector, tag) (pickwatch_selections{job="pickwatch"})
        == max by (namespace, job, selector, tag) (max_over_time(pickwatch_selections{job="pickwatch"}[6h] offset 30m))
        unless max by (namespace, job, selector, tag) (pickwatch_retired{job="pickwatch"})
      record: "tag:pickwatch_selections:active"
    - alert: "PickwatchVersionBlocked"
      annotations:
        description: "{{ $labels.tag }} of {{ $labels.selector }} is blocked.{{ with printf \"max by (check) (pickwatch_blocked_by{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"check\" }} The checks that block it: {{ range $at, $_ := . }}{{ if $at }}, {{ end }}{{ .Labels.check }}{{ end }}.{{ end }}{{ with printf \"max by () (pickwatch_epsilon_ratio{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"tag\" }} ε is {{ . | first | value | humanizePercentage }}.{{ end }}{{ range printf \"max by (baseline) (pickwatch_baseline_info{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"baseline\" }} The baseline is {{ .Labels.baseline }}.{{ end }}{{ range printf \"max by (target) (pickwatch_target_regressed{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"target\" }} {{ .Labels.target }} got worse.{{ end }}{{ range printf \"max by (target, chosen, id, link) (pickwatch_target_lost_to{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"target\" }} {{ .Labels.target }} loses most to {{ .Labels.chosen }}.{{ with printf \"max by (id, link) (pickwatch_example_info{chosen=%q, job=%q, namespace=%q, selector=%q, tag=%q, target=%q})\" .Labels.chosen $labels.job $labels.namespace $labels.selector $labels.tag .Labels.target | query | sortByLabel \"id\" }}{{ with first . }} See {{ or .Labels.link .Labels.id }} for an example.{{ end }}{{ end }}{{ else }}{{ with printf \"max by (id, link) (pickwatch_example_info{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"id\" }}{{ with first . }} See {{ or .Labels.link .Labels.id }} for an example.{{ end }}{{ end }}{{ end }}{{ with printf \"max by (slice) (pickwatch_slice_regressed{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"slice\" }} It is worse for {{ range $at, $_ := . }}{{ if $at }}, {{ end }}{{ .Labels.slice }}{{ end }}.{{ end }}{{ with printf \"max by (agent) (pickwatch_agent_regressed{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"agent\" }} Agents that got worse: {{ range $at, $_ := . }}{{ if $at }}, {{ end }}{{ .Labels.agent }}{{ end }}.{{ end }}{{ with printf \"max by (tool, change) (pickwatch_tool_changed{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"tool\" }} Tools that changed: {{ range $at, $_ := . }}{{ if $at }}, {{ end }}{{ .Labels.tool }} ({{ .Labels.change }}){{ end }}.{{ end }}"
        summary: "A version that is taking traffic has the verdict BLOCK."
      expr: |
        (
          sum by (namespace, job, selector, tag) (sum_over_time(pickwatch_verdict{job="pickwatch", pickwatch_verdict="block"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "critical"
    - alert: "PickwatchInvariantViolated"
      annotations:
        description: "{{ $labels.tag }} of {{ $labels.selector }} has broken an invariant. Decisions that did: {{ $value | humanize }}."
        summary: "A version left out something required, or picked something forbidden."
      expr: |
        max by (namespace, job, selector, tag) (pickwatch_invariant_violations{job="pickwatch"} unless on (job, instance) pickwatch_ready{job="pickwatch"} == 0)
        > 0
        and tag:pickwatch_selections:active
      for: "0m"
      keep_firing_for: "15m"
      labels:
        severity: "critical"
    - alert: "PickwatchEpsilonDrifting"
      annotations:
        description: "ε has drifted up to {{ $value | humanizePercentage }} in {{ $labels.tag }} of {{ $labels.selector }}.{{ with printf \"max by (tool, change) (pickwatch_tool_changed{job=%q, namespace=%q, selector=%q, tag=%q, within=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag \"tag\" | query | sortByLabel \"tool\" }} Tools that changed: {{ range $at, $_ := . }}{{ if $at }}, {{ end }}{{ .Labels.tool }} ({{ .Labels.change }}){{ end }}.{{ end }}"
        summary: "A version picks wrong more often than it used to."
      expr: |
        max by (namespace, job, selector, tag) (last_over_time(pickwatch_drift_epsilon_ratio{job="pickwatch"}[10m]))
        and
        (
          sum by (namespace, job, selector, tag) (sum_over_time(pickwatch_drift{job="pickwatch"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchSkillRegressed"
      annotations:
        description: "{{ $labels.target }} is missed more often by {{ $labels.tag }} of {{ $labels.selector }}.{{ with printf \"max by () (pickwatch_epsilon_ratio{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"tag\" }} ε over all skills is {{ . | first | value | humanizePercentage }}.{{ end }}{{ range printf \"max by (target, chosen, id, link) (pickwatch_target_lost_to{job=%q, namespace=%q, selector=%q, tag=%q, target=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag $labels.target | query | sortByLabel \"target\" }} It loses most to {{ .Labels.chosen }}.{{ with printf \"max by (id, link) (pickwatch_example_info{chosen=%q, job=%q, namespace=%q, selector=%q, tag=%q, target=%q})\" .Labels.chosen $labels.job $labels.namespace $labels.selector $labels.tag .Labels.target | query | sortByLabel \"id\" }}{{ with first . }} See {{ or .Labels.link .Labels.id }} for an example.{{ end }}{{ end }}{{ else }}{{ with printf \"max by (id, link) (pickwatch_example_info{job=%q, namespace=%q, selector=%q, tag=%q, target=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag $labels.target | query | sortByLabel \"id\" }}{{ with first . }} See {{ or .Labels.link .Labels.id }} for an example.{{ end }}{{ end }}{{ end }}"
        summary: "One skill is missed more often than under the baseline."
      expr: |
        (
          sum by (namespace, job, selector, tag, target) (sum_over_time(pickwatch_target_regressed{job="pickwatch"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchSliceRegressed"
      annotations:
        description: "{{ $labels.tag }} of {{ $labels.selector }} is worse for {{ or $labels.slice $labels.agent }}."
        summary: "One slice of the traffic, or one agent, gets more wrong picks than under the baseline."
      expr: |
        (
          sum by (namespace, job, selector, tag, slice) (sum_over_time(pickwatch_slice_regressed{job="pickwatch"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
        or
        (
          sum by (namespace, job, selector, tag, agent) (sum_over_time(pickwatch_agent_regressed{job="pickwatch"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchEarlyWarning"
      annotations:
        description: "{{ $labels.tag }} of {{ $labels.selector }} shows the {{ $labels.sign }} warning."
        summary: "A sign that needs no gold label points to worse picks."
      expr: |
        (
          sum by (namespace, job, selector, tag, sign) (sum_over_time(pickwatch_warning{job="pickwatch"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchVerdictWithheld"
      annotations:
        description: "The verdict on {{ $labels.tag }} of {{ $labels.selector }} is withheld, for a reason of the kind {{ $labels.kind }}."
        summary: "Something is wrong with the evidence on a version."
      expr: |
        (
          sum by (namespace, job, selector, tag, kind) (sum_over_time(pickwatch_withheld{job="pickwatch"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
      for: "10m"
      keep_firing_for: "15m"
      labels:
        severity: "info"
    - alert: "PickwatchSkillsForgotten"
      annotations:
        description: "Forced accuracy has fallen to {{ $value | humanizePercentage }} in {{ $labels.tag }} of {{ $labels.selector }}."
        summary: "Old skills fail more often even when the right one is forced."
      expr: |
        max by (namespace, job, selector, tag) (last_over_time(pickwatch_forced_accuracy_ratio{job="pickwatch"}[10m]))
        and
        (
          sum by (namespace, job, selector, tag) (sum_over_time(pickwatch_diagnosis_info{job="pickwatch", diagnosis=~"FORGETTING.*"}[10m]))
          / on (namespace, job) group_left ()
          sum by (namespace, job) (count_over_time(pickwatch_ready{job="pickwatch"}[10m]))
          > 0.25
          and on (namespace, job, selector, tag) tag:pickwatch_selections:active
        )
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchEpsilonAboveCeiling"
      annotations:
        description: "ε is at least {{ $value | humanizePercentage }} in {{ $labels.tag }} of {{ $labels.selector }}, which is over the ceiling."
        summary: "A version is shown to pick wrong more often than the ceiling allows."
      expr: |
        max by (namespace, job, selector, tag) (pickwatch_epsilon_lower_ratio{job="pickwatch"} unless on (job, instance) pickwatch_ready{job="pickwatch"} == 0)
        > on (namespace, job) group_left () max by (namespace, job) (pickwatch_max_epsilon_ratio{job="pickwatch"})
        and tag:pickwatch_selections:active
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchJudgeDead"
      annotations:
        description: "The judge of {{ $labels.tag }} of {{ $labels.selector }} flags {{ $value | humanizePercentage }} of wrong picks{{ with printf \"max by () (pickwatch_judge_false_block_ratio{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"tag\" }} and {{ . | first | value | humanizePercentage }} of right ones{{ end }}."
        summary: "A judge flags wrong picks hardly more often than right ones."
      expr: |
        max by (namespace, job, selector, tag) (pickwatch_judge_recall_ratio{job="pickwatch"} unless on (job, instance) pickwatch_ready{job="pickwatch"} == 0)
        < 0.05 + max by (namespace, job, selector, tag) (pickwatch_judge_false_block_ratio{job="pickwatch"} unless on (job, instance) pickwatch_ready{job="pickwatch"} == 0)
        and 50 <= max by (namespace, job, selector, tag) (pickwatch_selections_judged_wrong{job="pickwatch"} unless on (job, instance) pickwatch_ready{job="pickwatch"} == 0)
        and tag:pickwatch_selections:active
      for: "10m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchLabelsStale"
      annotations:
        description: "{{ $labels.tag }} of {{ $labels.selector }} has had no gold label for {{ $value | humanizeDuration }}."
        summary: "A version that is taking traffic has stopped getting gold labels."
      expr: |
        time() - max by (namespace, job, selector, tag) (pickwatch_last_label_timestamp_seconds{job="pickwatch"} unless on (job, instance) pickwatch_ready{job="pickwatch"} == 0)
        > 6 * 3600
        and tag:pickwatch_selections:active
      for: "10m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchVerdictStuck"
      annotations:
        description: "{{ $labels.tag }} of {{ $labels.selector }} has had no verdict for 6h, with {{ $value | humanize }} labels counted.{{ with printf \"max by () (pickwatch_labels_needed{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"tag\" }} It needs about {{ . | first | value | humanize }} more.{{ end }}{{ with printf \"max by () (pickwatch_baseline_labels_needed{job=%q, namespace=%q, selector=%q, tag=%q})\" $labels.job $labels.namespace $labels.selector $labels.tag | query | sortByLabel \"tag\" }} Its baseline needs about {{ . | first | value | humanize }} more.{{ end }}"
        summary: "A version has long had the verdict NEED MORE DATA."
      expr: |
        max by (namespace, job, selector, tag) (pickwatch_selections_counted{job="pickwatch"} unless on (job, instance) pickwatch_ready{job="pickwatch"} == 0)
        and min by (namespace, job, selector, tag) (pickwatch_verdict{job="pickwatch", pickwatch_verdict="need_more_data"}) == 1
        and tag:pickwatch_selections:active
        and (
          max by (namespace, job, selector, tag) (pickwatch_baseline_info{job="pickwatch"})
          or max by (namespace, job, selector, tag) (pickwatch_labels_needed{job="pickwatch"})
        )
        unless on (namespace, job, selector, tag) label_replace(
          max by (namespace, job, selector, baseline) (pickwatch_baseline_info{job="pickwatch"}),
          "tag", "$1", "baseline", "(.*)"
        )
      for: "6h"
      keep_firing_for: "15m"
      labels:
        severity: "info"
    - alert: "PickwatchArchiveUnsafe"
      annotations:
        description: "The archive fails its {{ $labels.check }} check."
        summary: "The archive of learned rules is unsafe to seed from."
      expr: |
        max by (namespace, job, check) (pickwatch_archive_check{job="pickwatch", status="fail"}) == 1
      for: "2m"
      keep_firing_for: "15m"
      labels:
        severity: "critical"
  - name: "pickwatch-pipeline"
    rules:
    - alert: "PickwatchLabelsOrphaned"
      annotations:
        description: "{{ $value | humanizePercentage }} of the labels of the last hour found no decision."
        summary: "Labels name decisions that never arrived."
      expr: |
        max by (namespace, job) (sum without (outcome) (delta(pickwatch_labels{job="pickwatch", outcome=~"orphaned|expired"}[1h])))
        / max by (namespace, job) (sum without (outcome) (delta(pickwatch_labels{job="pickwatch", outcome=~"orphaned|expired|joined"}[1h]))) > 0.05
        and max by (namespace, job) (sum without (outcome) (delta(pickwatch_labels{job="pickwatch", outcome=~"orphaned|expired"}[1h]))) >= 10
      for: "10m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchSpansRefused"
      annotations:
        description: "{{ $value | humanizePercentage }} of spans are refused or too old, and their decisions are lost."
        summary: "The sidecar is refusing spans."
      expr: |
        sum by (namespace, job) (rate(pickwatch_spans_total{job="pickwatch", outcome=~"refused|expired"}[10m]))
        / sum by (namespace, job) (rate(pickwatch_spans_total{job="pickwatch"}[10m]))
        > 0.01
      for: "10m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchRequestsFailing"
      annotations:
        description: "{{ $value | humanizePercentage }} of requests to the write ports fail."
        summary: "The sidecar is turning whole requests away."
      expr: |
        sum by (namespace, job) (rate(pickwatch_requests_total{job="pickwatch", outcome!="accepted"}[10m]))
        / sum by (namespace, job) (rate(pickwatch_requests_total{job="pickwatch"}[10m]))
        > 0.05
      for: "10m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchKafkaLagging"
      annotations:
        description: "The slowest replica has {{ $value | humanize }} records left to read, so its verdicts are old."
        summary: "A replica is far behind Kafka."
      expr: |
        max by (namespace, job) (pickwatch_kafka_lag_records{job="pickwatch"}) > 10000
      for: "10m"
      keep_firing_for: "15m"
      labels:
        severity: "warning"
    - alert: "PickwatchNotReady"
      annotations:
        description: "Every replica has been catching up or cut off from Kafka for 5m, so no rollout can pass."
        summary: "No replica has verdicts that can be trusted."
      expr: |
        max by (namespace, job) (pickwatch_ready{job="pickwatch"}) == 0
      for: "5m"
      keep_firing_for: "15m"
      labels:
        severity: "critical"
    - alert: "PickwatchAbsent"
      annotations:
        description: "No replica has answered a scrape for 5m, so every other pickwatch alert is blind."
        summary: "Prometheus cannot reach the sidecar."
      expr: |
        max by (namespace, job) (up{job="pickwatch"}) == 0
        or absent(up{job="pickwatch"})
      for: "5m"
      keep_firing_for: "15m"
      labels:
        severity: "critical"
