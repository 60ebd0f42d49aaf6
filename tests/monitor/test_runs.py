"""Labels on whole runs, and the guards that need no person."""

import random

import pytest
from msgspec.structs import replace
from opentelemetry.trace import Status, StatusCode

from pickwatch import Decision, Label, gate
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Rules
from pickwatch.monitor.traces.buffer import decisions_in
from support.rig import HOUR, Rig
from support.story import MIDNIGHT, Story
from support.traffic import chat, otlp, span_id, tool_run, trace_id

PLAN = ("search", "book", "refund")
TWO_STEPS = (chat("search"), tool_run("search"), chat("refund"), tool_run("refund"), chat())


@pytest.fixture
def story():
    made = Story(label_wait=0)
    yield made
    made.monitor.close()


def run_of(story, tag, at, names=PLAN, eps=0.0, last=None, **fields):
    """`last` has more fields for its last pick."""
    picks = story.run(tag, at, [eps] * len(names), **fields)
    picks = [
        replace(each, chosen="weather" if story.is_wrong(each) else name, target=each.target and name)
        for each, name in zip(picks, names, strict=True)
    ]
    return [*picks[:-1], replace(picks[-1], **(last or {}))]


def pickless(tag, at, **fields):
    return Decision(None, tag=tag, ts=MIDNIGHT + at, trace_id=f"f{at:031x}", pickless=True, **fields)


def on(span, *, whole_trace=False, label_source="gold", **fields):
    where = None if whole_trace else span_id(span)
    return Label(trace_id=trace_id(span), span_id=where, label_source=label_source, **fields)


def failed(span):
    span._status = Status(StatusCode.ERROR)


class TestLabels:
    @pytest.mark.parametrize("whole_trace", [True, False])
    def test_each_kind_on_a_trace_or_an_agents_span_speaks_for_the_run(self, whole_trace):
        rig = Rig(label_wait=0)
        rig.spans(spans := rig.agent().trace(*TWO_STEPS))
        said = [{"wrong": True}, {"routed_ok": False}, {"judge_wrong": 0.9}]
        rig.label(*(on(spans[-1], whole_trace=whole_trace, **each) for each in said))
        rig.label(on(spans[-1], whole_trace=whole_trace, wrong=True, label_source="feedback"))
        status = rig.status("v1")
        assert (status.runs.wrong, status.runs.unsuccessful, status.runs.steps) == (1, 1, 2)
        assert (status.judged, status.feedback_wrong, status.eps) == (1, 1, 1)
        assert rig.unjoined() == {}

    def test_a_later_label_on_a_run_corrects_it(self, story):
        story.monitor.extend(picks := run_of(story, "v2", -1, gold=False))
        for wrong in (True, False):
            story.now += 1
            story.monitor.label(trace_id=picks[0].trace_id, wrong=wrong, label_source="gold")
            assert story.look().runs.wrong == wrong

    def test_a_sub_agent_that_did_well_does_not_clear_its_run(self):
        rig = Rig(label_wait=0)
        inner = {"gen_ai.operation.name": "invoke_agent"}
        spans = rig.agent().trace(inner, chat("search"), chat("refund"), chat("weather"))
        for span in spans[1:3]:
            span._parent = spans[0].context
        rig.spans(spans)
        rig.label(on(spans[-1], wrong=True, routed_ok=False))
        rig.wait(1)
        rig.label(on(spans[0], wrong=False, routed_ok=True))
        assert (rig.status("v1").runs.wrong, rig.status("v1").runs.unsuccessful) == (1, 1)

    @pytest.mark.parametrize(
        ("said", "wrong"), [({"target": ()}, 0), ({"target": "book"}, 1), ({"wrong": True}, 1)]
    )
    def test_a_closing_answer_can_be_labelled_and_stays_out_of_eps(self, said, wrong):
        rig = Rig(label_wait=0)
        rig.spans(spans := rig.agent().trace(chat("search"), tool_run("search"), chat(), target="search"))
        rig.label(on(spans[2], **said))
        status = rig.status("v1")
        assert (status.selections, status.counted, status.eps, status.runs.wrong_stop) == (1, 1, 0, wrong)

    def test_a_span_around_one_step_does_not_clear_its_run(self):
        rig = Rig(label_wait=0)
        spans = rig.agent().trace({}, chat("search"), chat("refund"))
        spans[1]._parent = spans[0].context
        rig.spans(spans)
        rig.label(on(spans[0], wrong=False))
        assert (rig.status("v1").labelled, rig.status("v1").runs.wrong) == (1, None)

    @pytest.mark.parametrize("steps", [TWO_STEPS, ({"gen_ai.operation.name": "chat"},)])
    def test_an_outcome_that_came_with_a_target_counts_and_can_be_corrected(self, steps):
        random.seed(0)
        rig = Rig(label_wait=0)
        traces = [rig.agent().trace(*steps, target="search", routed_ok=False) for _ in range(6)]
        rig.spans([*rig.agent().trace(*TWO_STEPS), *(span for spans in traces for span in spans)])
        assert rig.status("v1").runs.unsuccessful == 1
        rig.label(*(on(spans[-1], whole_trace=True, routed_ok=True) for spans in traces))
        assert rig.status("v1").runs.unsuccessful == 0

    def test_labels_on_runs_alone_give_both_verdicts(self, story):
        for tag, rate in (("v1", 0.04), ("v2", 0.25), ("v3", 0.0)):
            for at in range(450):
                picks = run_of(story, tag, at + (tag != "v1"), PLAN[:2], gold=False)
                story.now = HOUR
                story.monitor.extend([replace(picks[0], run_wrong=story.chance(rate)), picks[1]])
        assert story.monitor.verdict("v2", baseline="v1").decision == "BLOCK"
        allowed = story.monitor.verdict("v3", baseline="v1")
        assert (allowed.decision, "whole runs" in allowed.reason) == ("ALLOW", True)

    def test_a_judge_of_every_pick_narrows_the_interval(self):
        def width(judged):
            story = Story(label_wait=0)

            def make(tag, at):
                picks = run_of(story, tag, at, eps=0.1, gold=story.chance(0.25))
                scores = [
                    float(story.is_wrong(each) and story.chance(0.9)) if judged else None for each in picks
                ]
                return [replace(each, judge_wrong=score) for each, score in zip(picks, scores, strict=True)]

            story.send(make, 0, HOUR, {"v2": 2400})
            with story.monitor:
                return story.look().eps_hi - story.look().eps_lo

        assert width(judged=True) < 0.9 * width(judged=False)


class TestGuards:
    @pytest.mark.parametrize(
        ("last", "why"),
        [({"routed_ok": False}, "did not do their task"), ({"run_failed": True}, "in an error")],
    )
    def test_a_fall_in_success_or_a_rise_in_failures_blocks_with_no_gold(self, story, last, why):
        def make(tag, at):
            is_bad = story.chance(0.3 if tag == "v2" else 0.05)
            return run_of(story, tag, at, gold=False, last=last if is_bad else {"routed_ok": True})

        status = story.canary(make, 250, hours=1)
        assert (status.decision, status.labelled, why in status.reason) == ("BLOCK", 0, True)

    @pytest.mark.parametrize(
        ("kind", "change"),
        [
            ("runs", lambda story: {"names": PLAN[:2] if story.chance(0.25) else PLAN}),
            ("runs", lambda story: {"names": ("search", "refund", "book")}),
            ("runs", lambda story: {"last": {"pickless_runs": int(story.chance(0.25))}}),
            ("tool_errors", lambda story: {"last": {"tool_error": story.chance(0.2)}}),
            ("loops", lambda story: {"names": PLAN + ("cancel",) * 40 * story.chance(0.006)}),
        ],
    )
    def test_a_change_that_the_labelled_picks_cannot_show_withholds_allow(self, story, kind, change):
        def make(tag, at):
            picks = run_of(story, tag, at, **(change(story) if tag == "v2" else {}))
            return [picks[0], *(replace(each, target=None) for each in picks[1:])]

        assert kind in story.canary(make, 600, hours=1).withheld

    def test_a_rare_loop_is_held_though_every_task_succeeds(self, story):
        def make(tag, at):
            picks = run_of(story, tag, at, PLAN + ("cancel",) * 40 * (tag == "v2" and story.chance(0.004)))
            return [
                replace(each, routed_ok=True, target="book" if each.chosen == "cancel" else each.target)
                for each in picks
            ]

        assert story.canary(make, 1200, hours=1).withheld == ("loops",)

    def test_gold_on_every_pick_clears_a_longer_run_and_not_a_shorter_one(self, story):
        plans = {"v1": PLAN[:2], "v2": PLAN[:1], "v3": PLAN}
        story.send(lambda tag, at: run_of(story, tag, at, plans[tag]), 0, HOUR, dict.fromkeys(plans, 600))
        assert "runs" in story.monitor.verdict("v2", baseline="v1").withheld
        assert story.monitor.verdict("v3", baseline="v1").decision == "ALLOW"

    @pytest.mark.parametrize(("was_needed", "verdict"), [(True, "BLOCK"), (False, "ALLOW")])
    def test_a_sheet_of_runs_settles_whether_a_dropped_call_was_needed(self, was_needed, verdict):
        story, plans = Story(label_wait=0, delta=0.1), {"v1": PLAN, "v2": PLAN[:2]}
        story.send(lambda tag, at: run_of(story, tag, at, plans[tag]), 0, HOUR, dict.fromkeys(plans, 150))
        assert "sample --runs" in story.monitor.verdict("v2", baseline="v1").reason
        for tag in plans:
            rows = story.monitor.sample(tag, 150, runs=True, seed=0)
            assert (len({row.trace_id for row in rows}), {row.chosen for row in rows}) == (150, {None})
            assert story.monitor.verdict("v2", baseline="v1").decision != "ALLOW"
            for row in rows:
                target = "refund" if was_needed and tag == "v2" else []
                story.monitor.label(event_id=row.event_id, target=target, label_source="gold")
        assert story.monitor.verdict("v2", baseline="v1").decision == verdict
        assert story.monitor.sample("v2", 5, runs=True) == []

    @pytest.mark.parametrize(("was_needed", "verdict"), [(True, "BLOCK"), (False, "ALLOW")])
    def test_a_sheet_is_not_lost_among_runs_with_gold_on_every_pick(self, was_needed, verdict):
        story, plans = Story(label_wait=0, delta=0.1), {"v1": PLAN[:2], "v2": PLAN[:1]}
        story.send(lambda tag, at: run_of(story, tag, at, plans[tag]), 0, HOUR, dict.fromkeys(plans, 500))
        with story.monitor as monitor:
            for tag in ("v2", "v1"):
                assert monitor.verdict("v2", baseline="v1").decision != "BLOCK"
                for at, row in enumerate(monitor.sample(tag, 150, runs=True, seed=0)):
                    is_wrong = was_needed and tag == "v2" and at % 4 == 0
                    monitor.label(event_id=row.event_id, wrong=is_wrong, label_source="gold")
            assert monitor.verdict("v2", baseline="v1").decision == verdict

    @pytest.mark.parametrize("told", [True, False])
    @pytest.mark.parametrize("names", [PLAN[:2], PLAN[:1]])
    def test_outcomes_of_one_kind_that_come_first_give_no_verdict(self, story, told, names):
        def log(tag, names, failing, kinds):
            outcomes = [at % 20 >= failing for at in range(250)]
            lasts = [{"routed_ok": each} if each in kinds else {} for each in outcomes]
            return [
                each for at, last in enumerate(lasts) for each in run_of(story, tag, at, names, last=last)
            ]

        # While successes come first it fails more often, and while failures do it is as good.
        before = log("v1", PLAN[:2], 1, (True,) if told else (True, False))
        result = gate(before, log("v2", names, 6 if told else 1, (told,)), delta=0.1)
        assert (result.decision, result.withheld) == ("NEED MORE DATA", ("success",))

    @pytest.mark.parametrize("said", [{"routed_ok": True}, {"run_wrong": False}])
    def test_labels_that_pass_over_runs_with_no_pick_do_not_clear_them(self, story, said):
        def log(tag, **last):
            return [each for at in range(200) for each in run_of(story, tag, at, PLAN[:2], last=said | last)]

        before = log("v1")
        assert gate(before, log("v2", pickless_runs=1), delta=0.1).withheld == ("runs",)
        idle = [pickless("v2", at, **said) for at in range(200)]
        assert gate(before, log("v2") + idle, delta=0.1).decision == "ALLOW"

    @pytest.mark.parametrize(("was_needed", "verdict"), [(True, "BLOCK"), (False, "ALLOW")])
    def test_a_sheet_of_runs_settles_whether_runs_with_no_pick_needed_one(self, was_needed, verdict):
        story = Story(label_wait=0, delta=0.1)
        story.send(lambda tag, at: run_of(story, tag, at, PLAN[:1]), 0, HOUR, {"v1": 200, "v2": 140})
        with story.monitor as monitor:
            monitor.extend(idle := [pickless("v2", at) for at in range(100, 3100, 50)])
            assert "sample --runs" in monitor.verdict("v2", baseline="v1").reason
            for row in [row for tag in ("v1", "v2") for row in monitor.sample(tag, 150, runs=True, seed=0)]:
                is_wrong = was_needed and row.trace_id in {each.trace_id for each in idle}
                monitor.label(event_id=row.event_id, wrong=is_wrong, label_source="gold")
            assert monitor.verdict("v2", baseline="v1").decision == verdict

    @pytest.mark.parametrize("covered", ["v1", "v2"])
    @pytest.mark.parametrize(
        ("label", "failures", "verdict"),
        [("routed_ok", 2, "ALLOW"), ("routed_ok", 4, "BLOCK")]
        + [("run_wrong", failures, "NEED MORE DATA") for failures in (2, 4)],
    )
    def test_runs_with_no_pick_dilute_neither_tag(self, story, covered, label, failures, verdict):
        def log(tag, in_ten):
            is_success = label == "routed_ok"
            for at in range(500):
                last = {label: (at % 10 < in_ten) != is_success, "pickless_runs": int(tag != covered)}
                yield from run_of(story, tag, at, PLAN[:2], gold=is_success, last=last)
                if tag == covered:
                    yield pickless(tag, at, **{label: is_success})

        assert gate(list(log("v1", 2)), list(log("v2", failures)), delta=0.1).decision == verdict

    def test_runs_that_never_needed_a_pick_stay_off_a_sheet(self, story):
        story.send(lambda tag, at: run_of(story, tag, at, PLAN[:1]), 0, HOUR, {"v1": 20, "v2": 20})
        story.monitor.extend(pickless(tag, at) for at in range(400, 440) for tag in [f"v{1 + at % 2}"])
        assert len(story.monitor.sample("v2", 50, runs=True)) == 20

    def test_a_sample_of_traces_is_fair_though_some_have_no_pick(self, story):
        log = [
            each
            for at in range(400)
            for each in run_of(
                story, "v1", at, gold=False, last={} if at % 4 else {"run_wrong": at % 40 == 0}
            )
        ]
        log += [pickless("v1", at, run_wrong=False) for at in range(60)]
        assert "sample" not in gate(log, [replace(each, tag="v2") for each in log]).withheld

    def test_a_trace_whose_agents_each_make_up_a_conversation_has_one_row_and_one_outcome(self, story):
        def make(tag, at):
            picks = run_of(story, tag, at, PLAN[: 1 + 2 * (tag == "v2")])
            picks[0] = replace(picks[0], routed_ok=True)
            return [replace(each, conversation_id=each.event_id) for each in picks]

        story.send(make, 0, HOUR, {"v1": 60, "v2": 60})
        assert "success" not in story.monitor.verdict("v2", baseline="v1").withheld
        assert len({row.trace_id for row in story.monitor.sample("v2", 50, runs=True, seed=0)}) == 50

    def test_a_paired_selector_is_still_asked_about_picks_after_labels_on_runs(self):
        story = Story(label_wait=0, paired="*")
        story.send(
            lambda tag, at: run_of(story, tag, at, gold=False, last={"run_wrong": False}), 0, 9, {"v2": 5}
        )
        with story.monitor as monitor:
            assert [row.chosen in PLAN for row in monitor.sample("v2", 2)] == [True, True]

    def test_each_guard_has_a_tolerance(self, story):
        logs = [
            [
                each
                for at in range(300)
                for each in run_of(story, tag, at, last={"run_failed": at % 10 < rate})
            ]
            for tag, rate in (("v1", 0), ("v2", 2))
        ]
        assert gate(*logs).decision == "BLOCK"
        assert gate(*logs, tolerance="failed_runs=0.3").decision != "BLOCK"
        with pytest.raises(BadInputError, match="The guards are success"):
            Rules(tolerance=("failures=0.1",))


class TestSpans:
    def test_an_error_that_was_caught_is_a_tool_error_and_no_failed_run(self):
        rig = Rig()
        caught, fatal = (rig.agent().trace(*TWO_STEPS) for _ in range(2))
        failed(caught[1]), failed(fatal[-1])
        rig.spans(caught + fatal + rig.agent().trace(*TWO_STEPS) + rig.agent().trace(*TWO_STEPS))
        runs = rig.status("v1").runs
        assert (runs.counted, runs.tool_error, runs.failed) == (4, 0.25, 0.25)

    def test_runs_that_fail_or_end_before_any_pick_count_live_and_in_a_file(self):
        rig, hidden, logs = Rig(), {"gen_ai.operation.name": "chat"}, []
        for tag, bad in (("v1", 0), ("v2", 40)):
            agent = rig.agent(tag)
            spans = [
                span for _ in range(100 - bad) for span in agent.trace(hidden, tool_run("search"), hidden)
            ]
            for at in range(bad):
                spans += agent.trace(hidden)
                if at % 2:
                    failed(spans[-2])
            rig.spans(spans)
            logs.append(decisions_in([rig.reader.read_traces(otlp(spans))]))
        live, on_files = rig.status("v2", baseline="v1"), gate(*logs)
        assert (live.selections, live.runs.pickless, live.runs.failed) == (60, 0.4, 0.25)
        assert (live.decision, live.runs) == ("BLOCK", on_files.runs)
        assert rig.snapshot().received["decisions"]["accepted"] == 160


class TestWhatLabelsCannotShow:
    def shorter(self, story, outcome, n=700):
        """v2 leaves out the last step. Its first picks are right."""

        def make(tag, at):
            picks = run_of(story, tag, at, PLAN if tag == "v1" else PLAN[:2], last=outcome(at))
            return [picks[0], *(replace(each, target=None) for each in picks[1:])]

        story.send(make, 0, HOUR, {"v1": n, "v2": n})
        return lambda: story.monitor.verdict("v2", baseline="v1")

    @pytest.mark.parametrize("of_part", [False, True])
    def test_a_sub_agents_success_does_not_clear_a_shorter_run(self, story, of_part):
        look = self.shorter(story, lambda _: {"routed_ok": True, "of_part": of_part})
        assert ("runs" in look().withheld) == of_part

    def test_a_label_on_some_picks_of_a_run_is_marked_so(self):
        rig = Rig()
        inner = {"gen_ai.operation.name": "invoke_agent", "pickwatch.routed_ok": True}
        spans = rig.agent().trace(inner, chat("search"), chat("refund"), chat("weather"))
        for span in spans[1:3]:
            span._parent = spans[0].context
        lines = decisions_in([rig.reader.read_traces(otlp(spans))])
        assert [each.of_part for each in lines if each.routed_ok] == [True]

    def test_a_few_outcomes_clear_nothing_until_the_late_ones_could_have_come(self):
        story = Story(label_wait=2 * HOUR, tolerance="success=0.15")
        with story.monitor:
            look = self.shorter(
                story, lambda _: {"routed_ok": story.chance(0.95)} if story.chance(0.4) else {}
            )
            assert "runs" in look().withheld
            story.now += 3 * HOUR
            assert "runs" not in look().withheld

    def test_runs_are_not_compared_with_picks(self, story):
        def make(tag, at):
            return run_of(story, tag, at, gold=tag == "v2", last={"run_wrong": False} if tag == "v1" else {})

        story.send(make, 0, HOUR, {"v1": 600, "v2": 600})
        assert story.monitor.verdict("v2", baseline="v1").decision == "NEED MORE DATA"
