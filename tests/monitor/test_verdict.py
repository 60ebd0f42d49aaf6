"""Each rule of a verdict, beside the wrong verdict that it prevents."""

import random

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Label, gate, judge_eps
from pickwatch.estimators.counts import Counts
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.monitor.traces.buffer import decisions_in
from support.rig import DAY, HOUR, MINUTE, START, Rig
from support.traffic import chat, gold, is_wrong, otlp, retrieval, run, tool_run, trace_id, unlabelled

WAIT = "NEED MORE DATA"


def naive(before, after):
    """The verdict if every label on hand were taken at face value."""
    counts = (Counts(status.labelled, status.wrong) for status in (before, after))
    return compare_unpaired(*counts, delta=0.02, alpha=0.05).verdict


def with_baseline(n=6000, eps=0.05, **rules):
    rig = Rig(baseline="v1", **rules)
    rig.send(run("v1", n, eps))
    rig.wait(1)
    return rig


@pytest.mark.parametrize(
    ("n", "eps", "verdict"), [(4000, 0.05, "ALLOW"), (4000, 0.1, "BLOCK"), (100, 0.05, WAIT)]
)
def test_the_verdict_follows_the_interval(n, eps, verdict):
    rig = with_baseline()
    rig.send(run("v2", n, eps))
    status = rig.status("v2")
    assert status.decision == verdict
    assert status.d_eps_lo < status.d_eps == pytest.approx(eps - 0.05) and status.d_eps < status.d_eps_hi  # noqa: PT018
    assert (status.labels_needed is not None) == (verdict == WAIT)
    assert (status.diagnosis == "STABLE") == (verdict == "ALLOW")


def test_what_cannot_be_computed_is_none():
    rig = Rig()
    rig.send(unlabelled(run("v1", 10, 0)))
    status = rig.status("v1")
    assert [status.eps, status.eps_hi, status.d_eps, status.drift, status.last_label] == [None] * 5
    assert status.decision == WAIT
    assert "pickwatch sample" in status.reason


def test_an_unknown_tag_or_baseline_never_passes():
    rig = with_baseline(max_eps=0.5)
    assert rig.status("nobody").decision == WAIT
    assert rig.status("v1", baseline="nobody").decision == WAIT


def test_with_no_selector_named_the_worst_one_answers():
    rig = Rig(max_eps=0.1)
    rig.send(run("v1", 1000, 0.01, selector="a") + run("v1", 1000, 0.3, selector="b"))
    assert (rig.status("v1", "a").decision, rig.status("v1").decision) == ("ALLOW", "BLOCK")


@pytest.mark.parametrize(("eps", "verdict"), [(0.05, "ALLOW"), (0.1, WAIT), (0.2, "BLOCK")])
def test_a_ceiling_needs_no_baseline(eps, verdict):
    rig = Rig(max_eps=0.1)
    rig.send(run("v1", 1500, eps))
    assert rig.status("v1").decision == verdict


def test_a_ceiling_blocks_a_version_that_is_only_as_bad_as_its_baseline():
    rig = with_baseline(max_eps=0.02)
    rig.send(run("v2", 4000, 0.05))
    assert (naive(rig.status("v1"), rig.status("v2")), rig.status("v2").decision) == ("ALLOW", "BLOCK")


class TestBaseline:
    def test_a_failed_canary_is_not_the_next_ones_baseline(self):
        rig = Rig()
        rig.send(run("stable", 9000, 0.05, start=START - 3 * HOUR, every=1.2))
        rig.send(run("bad-canary", 1000, 0.2, start=START - HOUR, every=1))
        rig.send(run("canary", 3000, 0.1, start=START - 10 * MINUTE, every=0.1))
        status = rig.status("canary")
        assert (status.baseline, status.decision) == ("stable", "BLOCK")
        assert rig.status("canary", baseline="bad-canary").decision == "ALLOW"

    def test_the_incumbent_is_the_busiest_of_the_last_hour_not_of_all_time(self):
        rig = Rig()
        rig.send(run("retired", 9000, 0.2, start=START - 3 * DAY, every=1))
        rig.send(run("current", 3000, 0.05, start=START - DAY, every=1))
        rig.send(run("untagged", 5000, 0.3, start=START - DAY, every=0.5))
        rig.send(run("new", 3000, 0.1))
        status = rig.status("new")
        assert (status.baseline, status.decision) == ("current", "BLOCK")
        assert "never ran side by side" in status.reason
        assert rig.status("new", baseline="retired").decision == "ALLOW"

    def test_a_wild_timestamp_does_not_choose_the_baseline(self):
        rig = Rig()
        rig.send(
            run("retired", 3000, 0.2, start=START - 6 * DAY) + run("current", 3000, 0.05, start=START - DAY)
        )
        rig.send(run("new", 3000, 0.12))
        rig.send(unlabelled(run("new", 1, 0, start=START - 5 * DAY, first=3000)))
        too_old = rig.agent("new").trace(
            {"pickwatch.chosen": "a", "pickwatch.selector": "default", "pickwatch.ts": 12.5}
        )
        assert len(rig.spans(too_old).refusals) == 1
        assert (rig.status("new").baseline, rig.status("new").decision) == ("current", "BLOCK")
        assert rig.status("current").baseline == "retired"

    @pytest.mark.parametrize("seed", range(5))
    def test_incumbents_equal_a_plain_search_however_they_were_cached(self, seed):
        rng, rig = random.Random(seed), Rig()
        times = [(f"t{rng.randrange(12)}", START - second) for second in rng.sample(range(1, 7000), 150)]
        for number, (tag, ts) in enumerate(times):
            rig.send(run(tag, 1, 0, start=ts, first=number))
            rig.status(tag)
        firsts = {tag: min(ts for other, ts in times if other == tag) for tag, _ in times}
        for tag, first in firsts.items():
            earlier = [(other, ts) for other, ts in times if ts < first]
            end = max((ts for _, ts in earlier), default=0)
            busy = [other for other, ts in earlier if ts > end - HOUR]
            assert rig.status(tag).baseline == min(
                busy, key=lambda t: (-busy.count(t), firsts[t]), default=None
            )

    def test_a_tag_is_not_compared_with_one_that_came_after_it(self):
        rig = Rig()
        rig.send(run("v1", 10, 0))
        rig.now += 0.01
        rig.send(run("v2", 1000, 0))
        assert (rig.status("v1").baseline, rig.status("v2").baseline) == (None, "v1")

    def test_older_decisions_that_come_late_can_change_the_incumbent(self):
        rig = Rig()
        rig.send(run("a", 10, 0, start=START - 100) + run("new", 10, 0))
        assert rig.status("new").baseline == "a"
        rig.send(run("b", 20, 0, start=START - 50))
        assert rig.status("new").baseline == "b"

    def test_the_incumbent_stays_once_its_hour_is_one_bucket(self):
        rig = Rig(now=START + 30 * MINUTE)
        rig.send(run("a", 100, 0, start=START + 60) + run("b", 10, 0, start=START + 120))
        rig.send(run("new", 10, 0, start=START + 600) + run("b", 500, 0, start=START + 1200, first=10))
        for _ in range(10):
            rig.wait(DAY)
            assert rig.status("new").baseline == "a"

    def test_evidence_from_weeks_before_is_left_out(self):
        rig = Rig(baseline="v1")
        rig.send(run("v1", 9000, 0.2))
        rig.wait(20 * DAY)
        rig.send(run("v1", 3000, 0.05, first=9000) + run("v2", 3000, 0.1))
        assert (naive(rig.status("v1"), rig.status("v2")), rig.status("v2").decision) == ("ALLOW", "BLOCK")

    def test_a_request_outranks_a_promotion_which_outranks_the_setting(self):
        rig = with_baseline()
        rig.send(run("v2", 6000, 0.01) + run("v3", 6000, 0.04))
        assert rig.status("v3").decision == "ALLOW"
        rig.promote("v2")
        assert (rig.status("v3").baseline, rig.status("v3").decision) == ("v2", "BLOCK")
        assert rig.status("v3", baseline="v1").decision == "ALLOW"


class TestUnits:
    @pytest.mark.parametrize("unit", ["conversation_id", "query_id", "trace_id"])
    def test_correlated_decisions_count_once(self, unit):
        rig = with_baseline(eps=0.08)
        # Forty conversations without an error happen by chance 4 times in 100, even at the baseline's rate.
        decisions = [
            replace(each, **{unit: f"{at // 25:032x}"}) for at, each in enumerate(run("v2", 1000, 0))
        ]
        rig.send(decisions)
        status = rig.status("v2")
        assert (status.labelled, status.counted) == (1000, 40)
        assert (naive(rig.status("v1"), status), status.decision) == ("ALLOW", WAIT)

    def test_the_pick_within_a_unit_ignores_order_and_outcome(self):
        rig = Rig()
        decisions = run("v1", 20_000, 0.1)  # the last of each ten is the wrong one
        rig.send([replace(each, conversation_id=str(at // 10)) for at, each in enumerate(decisions)])
        assert rig.status("v1").eps == pytest.approx(0.1, abs=0.02)

    def test_a_query_replayed_for_weeks_counts_once_by_its_first_run(self):
        rig = Rig()
        for week, eps in enumerate((1, 1, 0)):
            replayed = run("v1", 100, eps, first=week * 100)
            rig.send([replace(each, query_id=str(at)) for at, each in enumerate(replayed)])
            rig.wait(8 * DAY)
        status = rig.status("v1")
        assert (status.labelled, status.counted, status.eps) == (300, 100, 1)


class TestLateLabels:
    def test_quick_right_labels_do_not_allow_a_doubling(self):
        rig, decisions = with_baseline(), run("v2", 3000, 0.1)
        rig.send(unlabelled(decisions), gold(each for each in decisions if each.chosen == "search"))
        rig.wait(30 * MINUTE)
        status = rig.status("v2")
        assert (status.labelled, status.counted, status.held) == (2700, 0, 2700)
        assert (naive(rig.status("v1"), status), status.decision) == ("ALLOW", WAIT)
        rig.label(*gold(decisions))
        assert rig.status("v2").decision == "BLOCK"

    def test_a_sample_counts_once_its_decisions_are_older_than_the_wait(self):
        rig, decisions = Rig(), run("v1", 100, 0)
        rig.send(unlabelled(decisions), gold(decisions[::2]))
        rig.wait(HOUR - 2)
        assert rig.status("v1").counted == 0
        rig.wait(3)
        assert rig.status("v1").counted == 50

    def test_labels_count_at_once_up_to_the_first_unlabelled_decision(self):
        rig, decisions = Rig(), run("v1", 100, 0, start=START - 200, every=1)
        rig.send(unlabelled(decisions), gold(decisions[:60] + decisions[61:]))
        assert rig.status("v1").counted == 60

    def test_a_correction_of_an_inline_label_counts_at_once(self):
        rig = Rig()
        rig.send(run("v1", 10, 0) + unlabelled(run("v1", 1, 0, first=10)))
        rig.wait(1)
        rig.label(Label(event_id="v1-0", wrong=True, label_source="gold"))
        assert (rig.status("v1").counted, rig.status("v1").eps) == (10, 0.1)

    @pytest.mark.parametrize(("right_delay", "wrong_delay"), [(MINUTE, 2 * HOUR), (2 * HOUR, 5 * HOUR)])
    def test_allow_is_withheld_while_wrong_labels_outlast_the_wait(self, right_delay, wrong_delay):
        rig = Rig(baseline="v1")
        for tag, eps in (("v1", 0.05), ("v2", 0.1)):
            decisions = run(tag, 3000, eps)
            rig.send(unlabelled(decisions))
            rig.wait(right_delay)
            rig.label(*gold(each for each in decisions if each.chosen == "search"))
            rig.wait(wrong_delay - right_delay - MINUTE)
            if tag == "v2":
                status = rig.status("v2")
                assert (status.counted, status.d_eps_hi < 0.02, status.decision) == (2700, True, WAIT)
                assert "wrong labels come later" in status.reason
            rig.wait(MINUTE)
            rig.label(*gold(decisions))
        assert rig.status("v2").decision == "BLOCK"

    def test_so_it_is_when_everything_is_marked_right_until_someone_objects(self):
        rig = Rig(baseline="v1")
        rig.send(run("v1", 3000, 0))
        rig.wait(3 * HOUR)
        rig.label(*(Label(event_id=f"v1-{at}", wrong=True, label_source="gold") for at in range(150)))
        rig.send(run("v2", 3000, 0))
        assert (naive(rig.status("v1"), rig.status("v2")), rig.status("v2").decision) == ("ALLOW", WAIT)
        rig.wait(4 * HOUR)
        assert rig.status("v2").decision == "ALLOW"

    def test_labels_that_are_all_equally_late_do_not_withhold_it(self):
        rig, decisions = with_baseline(), run("v2", 8000, 0.05)
        rig.send(unlabelled(decisions))
        rig.wait(5 * HOUR)
        rig.label(*gold(decisions[:4000]))
        assert rig.status("v2").decision == "ALLOW"


class TestUnmatched:
    def send(self, rig, version, n, silent, step=lambda: chat("search"), target="search"):
        agent = rig.agent(version)
        traces = (agent.trace(*(() if is_wrong(at, silent) else (step(),)), target=target) for at in range(n))
        rig.spans([span for trace in traces for span in trace])

    @pytest.mark.parametrize("step", [lambda: tool_run("search"), lambda: {"pickwatch.chosen": "search"}])
    def test_a_version_that_stops_calling_tools_does_not_look_perfect(self, step):
        rig = Rig(baseline="v1")
        self.send(rig, "v1", 700, silent=0, step=step)
        self.send(rig, "v2", 1000, silent=0.3, step=step)
        _, status = rig.snapshot().series
        assert (status.eps, status.unmatched) == (0, 300)
        assert (naive(rig.status("v1"), status), status.decision) == ("ALLOW", WAIT)
        assert "300 traces with a gold target show no decision" in status.reason

    def test_replaying_the_baseline_does_not_excuse_the_candidate(self):
        rig = Rig(baseline="v1")
        for version, silent, replays in (("v1", 0.03, 5), ("v2", 0.1, 1)):
            agent = rig.agent(version)
            steps = [() if is_wrong(at, silent) else (tool_run("search"),) for at in range(500)] * replays
            traces = (
                agent.trace(*step, target="search", query_id=str(at % 500)) for at, step in enumerate(steps)
            )
            rig.spans([span for trace in traces for span in trace])
        assert (rig.status("v1").unmatched, rig.status("v2").unmatched) == (75, 50)
        assert "show no decision" in rig.status("v2").reason

    def test_nor_does_it_hide_behind_a_retrieval_that_takes_the_target(self):
        rig = Rig(max_eps=0.1)
        agent = rig.agent()
        for at in range(300):
            steps = [retrieval("doc-1")] + ([] if is_wrong(at, 0.3) else [tool_run("search")])
            rig.spans(agent.trace(*steps, target="search"))
        status = rig.status("v1", "shop/tool")
        assert (status.eps, status.unmatched, status.decision) == (0, 90, WAIT)

    def test_a_service_that_only_retrieves_gains_no_series_of_tools(self):
        rig = Rig()
        rig.spans(rig.agent().trace(retrieval("doc-1"), target="doc-2"))
        assert [(each.selector, each.wrong, each.unmatched) for each in rig.snapshot().series] == [
            ("shop/retrieval", 1, 0)
        ]

    def test_a_converted_log_keeps_them_for_the_file_gate_and_for_a_push(self):
        rig, logs = Rig(baseline="v1"), {}
        for version, silent in (("v1", 0), ("v2", 0.3)):
            agent = rig.agent(version)
            traces = (
                agent.trace(*(() if is_wrong(at, silent) else (tool_run("search"),)), target="search")
                for at in range(700)
            )
            logs[version] = decisions_in(
                [rig.reader.read_traces(otlp([span for trace in traces for span in trace]))]
            )
            rig.send(logs[version])
        status, on_files = rig.status("v2"), gate(logs["v1"], logs["v2"])
        assert (status.selections, status.unmatched, status.decision) == (490, 210, WAIT)
        assert (on_files.n_after, on_files.decision) == (490, WAIT)
        picks = [replace(each, pickless_runs=0) for each in logs["v2"] if not each.unmatched]
        assert gate(logs["v1"], picks).decision == "ALLOW"

    def test_a_few_do_not_stand_in_the_way(self):
        rig = Rig(max_eps=0.1)
        self.send(rig, "v1", 300, silent=0.01)
        assert (rig.status("v1").unmatched, rig.status("v1").decision) == (3, "ALLOW")

    def test_a_version_that_never_picks_still_shows(self):
        rig = Rig()
        self.send(rig, "v2", 5, silent=1)
        (status,) = rig.snapshot().series
        assert (status.selector, status.tag, status.selections, status.unmatched) == ("shop/tool", "v2", 0, 5)

    def test_picking_nothing_is_right_when_the_target_is_empty(self):
        rig = Rig()
        self.send(rig, "v1", 5, silent=1, target=[])
        assert rig.unjoined() == {}

    def test_a_trace_under_way_is_not_unmatched_until_it_settles(self):
        rig = Rig()
        hidden, tool, _ = rig.agent().trace({"gen_ai.operation.name": "chat"}, tool_run("search"))
        rig.spans([hidden])
        rig.label(Label(trace_id=trace_id(tool), target="search", label_source="gold"))
        assert rig.status("v1").unmatched == 0
        rig.wait(MINUTE)
        assert rig.status("v1").unmatched == 1
        rig.spans([tool])
        assert (rig.status("v1").unmatched, rig.status("v1").labelled) == (0, 1)

    def test_a_target_stamped_on_every_span_is_one_label(self):
        rig, stamp = Rig(), {"pickwatch.target": "search"}
        rig.spans(
            rig.agent().trace(chat("search", **stamp), tool_run("search") | stamp, stamp, target="search")
        )
        assert (rig.status("v1").unmatched, rig.status("v1").labelled) == (0, 1)


def test_an_allow_goes_stale_and_repeats_do_not_revive_it():
    rig, decisions = with_baseline(), run("v2", 4000, 0.05)
    rig.send(decisions)
    rig.wait(DAY - MINUTE)
    assert rig.status("v2").decision == "ALLOW"
    rig.wait(2 * MINUTE)
    rig.send(decisions)
    assert rig.status("v2").decision == WAIT
    assert "no new gold label has come for 1d" in rig.status("v2").reason
    rig.send(run("v2", 1, 0, first=4000))
    assert rig.status("v2").decision == "ALLOW"


def test_feedback_is_shown_and_never_decides():
    rig = with_baseline()
    rig.send(run("v2", 4000, 0, label_source="feedback"))
    status = rig.status("v2")
    assert (status.feedback, status.labelled, status.eps, status.decision) == (4000, 0, None, WAIT)


def test_mixed_sampling_thresholds_give_no_allow():
    from opentelemetry.trace import SpanContext, TraceState

    rig = Rig(max_eps=0.2)
    agent = rig.agent()

    def send(threshold, n):
        spans = [span for _ in range(n) for span in agent.trace(chat("search"), target="search")]
        for span in spans:
            context, state = span.context, TraceState([("ot", f"th:{threshold}")])
            span._context = SpanContext(context.trace_id, context.span_id, False, context.trace_flags, state)
        rig.spans(spans)

    send("c", 100)
    assert rig.status("v1").decision == "ALLOW"
    send("0", 1)
    assert rig.status("v1").decision == WAIT
    assert "before they are sampled" in rig.status("v1").reason


class TestDrift:
    def test_a_rise_after_a_long_good_run_blocks_and_then_clears(self):
        rig = with_baseline(n=20_000)
        rig.send(run("v2", 20_000, 0.04, start=rig.now - 20_000, every=1))
        assert (rig.status("v2").decision, rig.status("v2").drift) == ("ALLOW", False)
        began = rig.now
        rig.wait(600)
        rig.send(run("v2", 600, 0.2, start=began, every=1, first=20_000))
        status = rig.status("v2")
        assert (naive(rig.status("v1"), status), status.decision, status.drift) == ("ALLOW", "BLOCK", True)
        assert status.drift_since == pytest.approx(began, abs=30)
        assert status.drift_eps == pytest.approx(0.2, abs=0.02)
        rig.wait(2000)
        rig.send(run("v2", 2000, 0.04, start=began + 600, every=1, first=20_600))
        assert (rig.status("v2").decision, rig.status("v2").drift) == ("ALLOW", False)

    def test_it_needs_no_baseline_and_late_labels_land_in_their_own_time(self):
        rig = Rig()
        good = run("v1", 2000, 0.02, start=START - 230_000, every=100)
        bad = run("v1", 300, 0.3, start=START - 30_000, every=50, first=2000)
        rig.send(unlabelled(good + bad), gold(bad))
        rig.wait(HOUR)
        rig.label(*gold(good))
        assert rig.status("v1").decision == "BLOCK"
        assert rig.status("v1").drift_since == pytest.approx(START - 30_000, abs=600)

    def test_a_judge_alone_warns_and_never_decides(self):
        rig = with_baseline(max_eps=0.5)
        scores = [float(is_wrong(at, 0.02 if at < 2000 else 0.4)) for at in range(2500)]
        decisions = unlabelled(run("v2", 2500, 0, start=START - 2500, every=1))
        rig.send([replace(each, judge_wrong=score) for each, score in zip(decisions, scores, strict=True)])
        status = rig.status("v2")
        assert (status.decision, status.eps, status.judge_eps) == (WAIT, None, pytest.approx(0.096))
        assert list(status.warnings) == ["judge"]

    def test_the_mix_and_the_margins_warn_without_labels(self):
        rig = Rig()

        def send(chosen, gap, start):
            scores = {chosen: 0.9, "other": 0.9 - gap}
            rig.send([Decision(chosen=chosen, scores=scores, tag="v1", ts=start + at) for at in range(1000)])

        send("search", 0.4, START - 2000)
        assert rig.status("v1").warnings == {}
        send("refund", 0.01, START - 1000)
        warnings = rig.status("v1").warnings
        assert "refund" in warnings["mix"]
        assert "close calls" in warnings["margin"]


class TestPaired:
    def replay(self, tag, wrong, n=600, first=0):
        return [
            Decision(
                chosen="other" if at in wrong else f"skill-{at % 20}",
                target=f"skill-{at % 20}",
                tag=tag,
                query_id=str(at),
                event_id=f"{tag}-{first + at}",
            )
            for at in range(n)
        ]

    def test_pairs_decide_where_two_windows_cannot(self):
        decisions = self.replay("v1", range(60)) + self.replay("v2", range(1, 61))
        verdicts = []
        for paired in ((), ("default",)):
            rig = Rig(baseline="v1", paired=paired)
            rig.send(decisions)
            verdicts.append((rig.status("v2").method, rig.status("v2").decision))
        assert verdicts == [("unpaired", WAIT), ("paired", "ALLOW")]

    def test_corrections_that_cancel_in_the_tallies_still_change_the_pairs(self):
        rig = Rig(baseline="v1", paired="*")
        rig.send(self.replay("v1", range(200)) + self.replay("v2", range(200)))
        assert rig.status("v2").decision == "ALLOW"
        rig.wait(0.1)
        rig.send(self.replay("v2", range(200, 400)))
        assert (rig.status("v2").wrong, rig.status("v2").decision) == (200, WAIT)

    def test_hard_queries_at_the_end_of_a_replay_are_no_drift(self):
        rig = Rig(baseline="v1", paired="*")
        for tag in ("v1", "v2"):
            rig.send(
                [
                    replace(each, ts=START - 600 + at)
                    for at, each in enumerate(self.replay(tag, range(500, 600)))
                ]
            )
        assert (rig.status("v2").decision, rig.status("v2").drift) == ("ALLOW", None)

    def test_a_repeated_query_is_not_fresh_evidence(self):
        rig = Rig(baseline="v1", paired="*")
        for again in range(30):
            rig.send(self.replay("v1", (), 20, again * 20) + self.replay("v2", (), 20, again * 20))
        assert (rig.status("v2").counted, rig.status("v2").decision) == (20, WAIT)

    @pytest.mark.parametrize("paired", [(), "*"])
    def test_one_broken_skill_is_named_and_can_block(self, paired):
        decisions = self.replay("v1", (), 4000) + self.replay("v2", range(7, 500, 20), 4000)
        for blocks, verdict in ((False, "ALLOW"), (True, "BLOCK")):
            rig = Rig(baseline="v1", paired=paired, block_regressed_targets=blocks)
            rig.send(decisions)
            status = rig.status("v2")
            assert (status.decision, status.regressed_targets) == (verdict, ("skill-7",))
            assert "skill-7" in status.reason


class TestForcedAccuracy:
    def probed(self, tag, n, eps, failures, **fields):
        decisions = run(tag, n, eps, **fields)
        return [replace(each, forced_ok=not is_wrong(at, failures)) for at, each in enumerate(decisions)]

    @pytest.mark.parametrize(
        ("eps", "failures", "verdict", "diagnosis"),
        [
            (0.02, 0.02, "ALLOW", "STABLE"),
            (0.02, 0.3, "BLOCK", "FORGETTING"),
            (0.2, 0.02, "BLOCK", "MIS-SELECTION"),
            (0.2, 0.3, "BLOCK", "FORGETTING + MIS-SELECTION"),
        ],
    )
    def test_forgetting_is_told_from_mis_selection(self, eps, failures, verdict, diagnosis):
        rig = Rig(baseline="v1")
        rig.send(self.probed("v1", 2000, 0.02, 0.02) + self.probed("v2", 2000, eps, failures))
        status = rig.status("v2")
        assert (status.decision, status.diagnosis) == (verdict, diagnosis)
        modelled = (1 - eps) * (1 - failures) - 0.98**2
        assert status.selection_effect + status.capability_effect == pytest.approx(modelled)

    def test_a_weak_new_skill_is_not_forgetting(self):
        rig = Rig(baseline="v1")
        new = [
            replace(each, chosen="new", target="new") for each in self.probed("v2", 2000, 0, 0.5, first=2000)
        ]
        rig.send(self.probed("v1", 2000, 0.02, 0.02) + self.probed("v2", 2000, 0.02, 0.02) + new)
        assert (rig.status("v2").decision, rig.status("v2").diagnosis) == ("ALLOW", "STABLE")

    @pytest.mark.parametrize("order", [1, -1])
    def test_skills_past_the_limit_on_names_still_count(self, monkeypatch, order):
        monkeypatch.setattr("pickwatch.monitor.counts.counters.MAX_NAMES", 8)
        monkeypatch.setattr("pickwatch.monitor.counts.keys.NamedKey.limit", 8)
        rig = with_baseline()
        rig.send(run("v2", 4000, 0.05))
        for tag, forgotten in (("v1", ()), ("v2", (8, 9))):
            for skill in range(10)[::order]:
                rig.send([Decision(f"s{skill}", tag=tag, forced=True, forced_ok=skill not in forgotten)] * 50)
        assert (rig.status("v2").forced_accuracy, rig.status("v2").decision) == (0.8, "BLOCK")

    def test_too_few_probes_hold_back_an_allow(self):
        rig = with_baseline()
        rig.send(run("v2", 4000, 0.05))
        assert rig.status("v2").decision == "ALLOW"
        rig.send(self.probed("v1", 20, 0, 0, first=9000) + self.probed("v2", 20, 0, 0, first=9000))
        assert rig.status("v2").decision == WAIT


class TestJudge:
    def judged(self, n, keeps_gold):
        rng = random.Random(1)
        decisions = []
        for each in run("v1", n, 0):
            wrong = rng.random() < 0.1
            score = float(wrong != (rng.random() < 0.02))
            target = "search" if keeps_gold(rng, score) else None
            decisions.append(
                replace(each, chosen="refund" if wrong else "search", judge_wrong=score, target=target)
            )
        return decisions

    def test_a_good_judge_narrows_the_interval(self):
        decisions = self.judged(20_000, lambda rng, _: rng.random() < 0.05)
        assisted, alone = Rig(), Rig()
        assisted.send(decisions)
        alone.send([replace(each, judge_wrong=None) for each in decisions])
        narrow, wide = assisted.status("v1"), alone.status("v1")
        assert narrow.method == "judge-assisted"
        assert narrow.eps_lo < 0.1 < narrow.eps_hi
        assert narrow.eps_hi - narrow.eps_lo < 0.85 * (wide.eps_hi - wide.eps_lo)

    def test_long_conversations_do_not_bias_it_though_they_are_likelier_to_have_gold(self):
        rng, decisions = random.Random(3), []
        for conversation in range(8000):
            length, false_alarms = rng.choice([(1, 0.02), (8, 0.08)])
            for _ in range(length):
                wrong = rng.random() < 0.08
                decisions.append(
                    Decision(
                        "refund" if wrong else "search",
                        target="search" if rng.random() < 0.1 else None,
                        judge_wrong=float(wrong or rng.random() < false_alarms),
                        conversation_id=str(conversation),
                        event_id=str(len(decisions)),
                    )
                )
        rig = Rig()
        rig.send(decisions)
        for result in (rig.status("untagged"), judge_eps(decisions)):
            assert result.eps == pytest.approx(0.08, abs=0.012)
            assert result.eps_lo < 0.08 < result.eps_hi

    def test_the_judge_is_set_aside_when_gold_is_no_random_sample_of_what_it_saw(self):
        rig = Rig()
        rig.send(self.judged(5000, lambda rng, score: rng.random() < (0.5 if score else 0.05)))
        assert rig.status("v1").method == "unpaired"
        assert "no random sample" in rig.status("v1").reason


def test_the_margin_of_a_retrieval_is_read_from_its_span():
    rig = Rig()
    agent = rig.agent()
    for runner_up in (0.1, 0.899):
        for _ in range(10):
            documents = f'[{{"id": "a", "score": 0.9}}, {{"id": "b", "score": {runner_up}}}]'
            step = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents}
            rig.spans([span for _ in range(10) for span in agent.trace(step)])
            rig.now += 1
    assert list(rig.status("v1").warnings) == ["margin"]
