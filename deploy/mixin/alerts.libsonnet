{
  local config = $._config {
    job: self.pickwatchSelector,
    installation: self.installationLabels,
    series: self.installationLabels + ', selector, tag',
  },
  local contains(text, part) = std.strReplace(text, part, '') != text,
  local fill(text) = std.strReplace(std.stripChars(text % config, '\n'), '\n', ' '),

  local alert(name, severity, duration, summary, description, expr) = {
    alert: name,
    expr: expr % config,
    'for': duration,
    keep_firing_for: config.calmFor,
    labels: { severity: severity },
    annotations: {
      summary: summary,
      description: fill(description),
      [if config.runbookUrl != null then 'runbook_url']: config.runbookUrl + '#' + std.asciiLower(name),
      [if config.pageUrl != null && contains(description, '$labels.tag') then 'page_url']:
        config.pageUrl + '/version?tag={{ $labels.tag | urlquery }}&selector={{ $labels.selector | urlquery }}',
    },
  },

  // True of a live version in enough of the recent scrapes, those of all replicas taken together.
  local held(sample, labels='') = |||
    (
      sum by (%(series)s%(more)s) (sum_over_time(%(sample)s[%(heldWindow)s]))
      / on (%(installation)s) group_left ()
      sum by (%(installation)s) (count_over_time(pickwatch_ready{%(job)s}[%(heldWindow)s]))
      > %(heldShare)g
      and on (%(series)s) tag:pickwatch_selections:active
    )
  ||| % config { sample: sample % config, more: labels },

  // A replica that is catching up shows counts that may since have been corrected or reset.
  local highest(metric) =
    'max by (%(series)s) (' + metric + '{%(job)s} unless on (job, instance) pickwatch_ready{%(job)s} == 0)\n',
  local lately(metric) = 'max by (%(series)s) (last_over_time(' + metric + '{%(job)s}[%(heldWindow)s]))\n',
  local share(metric, outcomes) = |||
    sum by (%(installation)s) (rate(%(metric)s{%(job)s, %(outcomes)s}[10m]))
    / sum by (%(installation)s) (rate(%(metric)s{%(job)s}[10m]))
  ||| % config { metric: metric, outcomes: outcomes },
  local growth(outcomes) =
    'max by (%(installation)s) (sum without (outcome) (delta(pickwatch_labels{%(job)s, outcome=~"' + outcomes + '"}[1h])))',

  local told = ['baseline', 'check', 'target', 'chosen', 'slice', 'agent', 'tool', 'change', 'id', 'link'],
  // Template text that runs `body` on the result of a query about the alert's own series.
  // `more` has further labels to match, each with the template text of its value.
  local lookUp(action, metric, body, more={}) =
    local own = { [label]: '$labels.' + label for label in std.split(std.strReplace(config.series, ' ', ''), ',') } + more;
    local used = [label for label in told if contains(body, '.Labels.' + label)];
    '{{ %s printf "max by (%s) (%s{%s})" %s | query | sortByLabel "%s" }}%s{{ end }}' % [
      action,
      std.join(', ', used),
      metric,
      std.join(', ', [label + '=%%q' for label in std.objectFields(own)]),
      std.join(' ', std.objectValues(own)),
      (used + ['tag'])[0],
      body,
    ],
  local listed(metric, opening, item, more={}) =
    lookUp('with', metric, opening + '{{ range $at, $_ := . }}{{ if $at }}, {{ end }}' + item + '{{ end }}.', more),
  local figure(metric, before, after) =
    lookUp('with', metric, before + '{{ . | first | value | humanizePercentage }}' + after),
  local example(more) =
    lookUp('with', 'pickwatch_example_info', '{{ with first . }} See {{ or .Labels.link .Labels.id }} for an example.{{ end }}', more),
  local thief(opening, more) = lookUp(
    'range',
    'pickwatch_target_lost_to',
    opening + ' loses most to {{ .Labels.chosen }}.' + example({ target: '.Labels.target', chosen: '.Labels.chosen' })
    + '{{ else }}' + example(more),
    more,
  ),
  local changedTools(more) =
    listed('pickwatch_tool_changed', ' Tools that changed: ', '{{ .Labels.tool }} ({{ .Labels.change }})', more),
  local version = '{{ $labels.tag }} of {{ $labels.selector }}',

  prometheusAlerts+:: {
    groups+: [
      {
        name: 'pickwatch-verdicts',
        rules: [
          {
            record: 'tag:pickwatch_selections:active',
            expr: |||
              max by (%(series)s) (pickwatch_selections{%(job)s})
              unless
              max by (%(series)s) (pickwatch_selections{%(job)s})
              == max by (%(series)s) (max_over_time(pickwatch_selections{%(job)s}[6h] offset %(activeWindow)s))
              unless max by (%(series)s) (pickwatch_retired{%(job)s})
            ||| % config,
          },
          alert(
            'PickwatchVersionBlocked',
            'critical',
            config.verdictFor,
            'A version that is taking traffic has the verdict BLOCK.',
            version + ' is blocked.'
            + listed('pickwatch_blocked_by', ' The checks that block it: ', '{{ .Labels.check }}')
            + figure('pickwatch_epsilon_ratio', ' ε is ', '.')
            + lookUp('range', 'pickwatch_baseline_info', ' The baseline is {{ .Labels.baseline }}.')
            + lookUp('range', 'pickwatch_target_regressed', ' {{ .Labels.target }} got worse.')
            + thief(' {{ .Labels.target }}', {})
            + listed('pickwatch_slice_regressed', ' It is worse for ', '{{ .Labels.slice }}')
            + listed('pickwatch_agent_regressed', ' Agents that got worse: ', '{{ .Labels.agent }}')
            + changedTools({}),
            held('pickwatch_verdict{%(job)s, pickwatch_verdict="block"}'),
          ),
          alert(
            'PickwatchInvariantViolated',
            'critical',
            '0m',
            'A version left out something required, or picked something forbidden.',
            version + ' has broken an invariant. Decisions that did: {{ $value | humanize }}.',
            highest('pickwatch_invariant_violations') + '> 0\nand tag:pickwatch_selections:active\n',
          ),
          alert(
            'PickwatchEpsilonDrifting',
            'warning',
            config.verdictFor,
            'A version picks wrong more often than it used to.',
            'ε has drifted up to {{ $value | humanizePercentage }} in ' + version + '.'
            + changedTools({ within: '"tag"' }),
            lately('pickwatch_drift_epsilon_ratio') + 'and\n' + held('pickwatch_drift{%(job)s}'),
          ),
          alert(
            'PickwatchSkillRegressed',
            'warning',
            config.verdictFor,
            'One skill is missed more often than under the baseline.',
            '{{ $labels.target }} is missed more often by ' + version + '.'
            + figure('pickwatch_epsilon_ratio', ' ε over all skills is ', '.')
            + thief(' It', { target: '$labels.target' }),
            held('pickwatch_target_regressed{%(job)s}', ', target'),
          ),
          alert(
            'PickwatchSliceRegressed',
            'warning',
            config.verdictFor,
            'One slice of the traffic, or one agent, gets more wrong picks than under the baseline.',
            version + ' is worse for {{ or $labels.slice $labels.agent }}.',
            held('pickwatch_slice_regressed{%(job)s}', ', slice') + 'or\n' + held('pickwatch_agent_regressed{%(job)s}', ', agent'),
          ),
          alert(
            'PickwatchEarlyWarning',
            'warning',
            config.verdictFor,
            'A sign that needs no gold label points to worse picks.',
            version + ' shows the {{ $labels.sign }} warning.',
            held('pickwatch_warning{%(job)s}', ', sign'),
          ),
          alert(
            'PickwatchVerdictWithheld',
            'info',
            config.pipelineFor,
            'Something is wrong with the evidence on a version.',
            'The verdict on ' + version + ' is withheld, for a reason of the kind {{ $labels.kind }}.',
            held('pickwatch_withheld{%(job)s}', ', kind'),
          ),
          alert(
            'PickwatchSkillsForgotten',
            'warning',
            config.verdictFor,
            'Old skills fail more often even when the right one is forced.',
            'Forced accuracy has fallen to {{ $value | humanizePercentage }} in ' + version + '.',
            lately('pickwatch_forced_accuracy_ratio') + 'and\n'
            + held('pickwatch_diagnosis_info{%(job)s, diagnosis=~"FORGETTING.*"}'),
          ),
          alert(
            'PickwatchEpsilonAboveCeiling',
            'warning',
            config.verdictFor,
            'A version is shown to pick wrong more often than the ceiling allows.',
            'ε is at least {{ $value | humanizePercentage }} in ' + version + ', which is over the ceiling.',
            highest('pickwatch_epsilon_lower_ratio') + |||
              > on (%(installation)s) group_left () max by (%(installation)s) (pickwatch_max_epsilon_ratio{%(job)s})
              and tag:pickwatch_selections:active
            |||,
          ),
          alert(
            'PickwatchJudgeDead',
            'warning',
            config.pipelineFor,
            'A judge flags wrong picks hardly more often than right ones.',
            'The judge of ' + version + ' flags {{ $value | humanizePercentage }} of wrong picks'
            + figure('pickwatch_judge_false_block_ratio', ' and ', ' of right ones') + '.',
            highest('pickwatch_judge_recall_ratio') + '< %(deadJudgeLift)g + ' + highest('pickwatch_judge_false_block_ratio')
            + 'and %(deadJudgeLeast)d <= ' + highest('pickwatch_selections_judged_wrong')
            + 'and tag:pickwatch_selections:active\n',
          ),
          alert(
            'PickwatchLabelsStale',
            'warning',
            config.pipelineFor,
            'A version that is taking traffic has stopped getting gold labels.',
            version + ' has had no gold label for {{ $value | humanizeDuration }}.',
            'time() - ' + highest('pickwatch_last_label_timestamp_seconds') + |||
              > %(staleLabelsHours)g * 3600
              and tag:pickwatch_selections:active
            |||,
          ),
          alert(
            'PickwatchVerdictStuck',
            'info',
            config.stuckFor,
            'A version has long had the verdict NEED MORE DATA.',
            version + ' has had no verdict for %(stuckFor)s, with {{ $value | humanize }} labels counted.'
            + lookUp('with', 'pickwatch_labels_needed', ' It needs about {{ . | first | value | humanize }} more.')
            + lookUp('with', 'pickwatch_baseline_labels_needed', ' Its baseline needs about {{ . | first | value | humanize }} more.'),
            // A tag that nothing judges, such as the baseline, waits for ever by design.
            highest('pickwatch_selections_counted') + |||
              and min by (%(series)s) (pickwatch_verdict{%(job)s, pickwatch_verdict="need_more_data"}) == 1
              and tag:pickwatch_selections:active
              and (
                max by (%(series)s) (pickwatch_baseline_info{%(job)s})
                or max by (%(series)s) (pickwatch_labels_needed{%(job)s})
              )
              unless on (%(series)s) label_replace(
                max by (%(installation)s, selector, baseline) (pickwatch_baseline_info{%(job)s}),
                "tag", "$1", "baseline", "(.*)"
              )
            |||,
          ),
          alert(
            'PickwatchArchiveUnsafe',
            'critical',
            config.verdictFor,
            'The archive of learned rules is unsafe to seed from.',
            'The archive fails its {{ $labels.check }} check.',
            'max by (%(installation)s, check) (pickwatch_archive_check{%(job)s, status="fail"}) == 1\n',
          ),
        ],
      },
      {
        name: 'pickwatch-pipeline',
        rules: [
          alert(
            'PickwatchLabelsOrphaned',
            'warning',
            config.pipelineFor,
            'Labels name decisions that never arrived.',
            '{{ $value | humanizePercentage }} of the labels of the last hour found no decision.',
            std.join('\n', [
              growth('orphaned|expired'),
              '/ ' + growth('orphaned|expired|joined') + ' > %(orphanedShare)g',
              'and ' + growth('orphaned|expired') + ' >= %(orphanedLeast)d\n',
            ]),
          ),
          alert(
            'PickwatchSpansRefused',
            'warning',
            config.pipelineFor,
            'The sidecar is refusing spans.',
            '{{ $value | humanizePercentage }} of spans are refused or too old, and their decisions are lost.',
            share('pickwatch_spans_total', 'outcome=~"refused|expired"') + '> %(refusedSpanShare)g\n',
          ),
          alert(
            'PickwatchRequestsFailing',
            'warning',
            config.pipelineFor,
            'The sidecar is turning whole requests away.',
            '{{ $value | humanizePercentage }} of requests to the write ports fail.',
            share('pickwatch_requests_total', 'outcome!="accepted"') + '> %(failedRequestShare)g\n',
          ),
          alert(
            'PickwatchKafkaLagging',
            'warning',
            config.pipelineFor,
            'A replica is far behind Kafka.',
            'The slowest replica has {{ $value | humanize }} records left to read, so its verdicts are old.',
            'max by (%(installation)s) (pickwatch_kafka_lag_records{%(job)s}) > %(kafkaLagRecords)d\n',
          ),
          alert(
            'PickwatchNotReady',
            'critical',
            config.absentFor,
            'No replica has verdicts that can be trusted.',
            'Every replica has been catching up or cut off from Kafka for %(absentFor)s, so no rollout can pass.',
            'max by (%(installation)s) (pickwatch_ready{%(job)s}) == 0\n',
          ),
          alert(
            'PickwatchAbsent',
            'critical',
            config.absentFor,
            'Prometheus cannot reach the sidecar.',
            'No replica has answered a scrape for %(absentFor)s, so every other pickwatch alert is blind.',
            // The first half names an installation that is down while another is up.
            |||
              max by (%(installation)s) (up{%(job)s}) == 0
              or absent(up{%(job)s})
            |||,
          ),
        ],
      },
    ],
  },
}
