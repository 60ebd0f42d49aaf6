{
  _config+:: {
    // Picks out the sidecar's targets.
    pickwatchSelector: 'job="pickwatch"',
    // Tell one installation from another. Replicas share these labels, and so give one alert.
    installationLabels: 'namespace, job',
    // Where your copy of docs/reference/alerts.md is served. Each alert links to its own section. null gives no link.
    runbookUrl: null,
    // Where people reach the live page. Each alert on a version links to that version's page.
    pageUrl: null,

    // A verdict does not latch, so at its boundary it flips. An alert on one needs it to have held for
    // `heldShare` of `heldWindow`, and that to stay so for `verdictFor`. It ends after `calmFor` of calm.
    heldWindow: '10m',
    heldShare: 0.25,
    verdictFor: '2m',
    calmFor: '15m',
    // A version that was rolled back keeps its verdict for days. It stops alerting when it has made no
    // decision for this long. Raise it if a live version can be quiet for longer.
    activeWindow: '30m',

    // A judge is dead when its recall is less than this above its false-block rate. With fewer wrong picks
    // behind the recall than `deadJudgeLeast`, a useful judge would look dead by chance.
    deadJudgeLift: 0.05,
    deadJudgeLeast: 50,

    // Keep it under the sidecar's --stale-after (1d), to be told before an ALLOW lapses.
    staleLabelsHours: 6,
    // Keep it well over the sidecar's --label-wait (1h).
    stuckFor: '6h',

    pipelineFor: '10m',
    orphanedShare: 0.05,
    // An hour's orphans alert only from this many, so that a few typos do not.
    orphanedLeast: 10,
    refusedSpanShare: 0.01,
    failedRequestShare: 0.05,
    kafkaLagRecords: 10000,
    absentFor: '5m',
  },
}
