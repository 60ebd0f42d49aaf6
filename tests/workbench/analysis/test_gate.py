import random

import numpy as np
import pytest
from msgspec.structs import replace

from pickwatch import Decision, gate, gate_eps
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank
from pickwatch.workbench.logs import Log, count, count_lines
from support.rig import Rig


def every(step, n, first=0):
    return range(first, n, step)


class TestFlags:
    @pytest.mark.parametrize("form", [list, tuple, iter, np.array, lambda flags: list(map(int, flags))])
    def test_any_sequence_of_flags_will_do(self, form):
        result = gate_eps(form([i % 20 == 0 for i in range(2000)]), form([i % 10 == 0 for i in range(2000)]))
        assert (result.decision, result.d_eps) == ("BLOCK", pytest.approx(0.05))
        assert 0 < result.d_eps_lo < 0.05 < result.d_eps_hi

    def test_pairing_and_one_look_each_decide_sooner(self):
        flags = [i % 20 == 0 for i in range(1200)]
        assert gate_eps(flags, flags).decision == "NEED MORE DATA"
        assert gate_eps(flags, flags, paired=True).decision == "ALLOW"
        assert gate_eps(flags, flags, mode="fixed").decision == "ALLOW"
        assert gate_eps(flags[:20], flags[:20], mode="fixed", paired=True).decision == "NEED MORE DATA"

    def test_no_flags_is_no_figure(self):
        result = gate_eps([], [True])
        assert (result.decision, result.d_eps, result.d_eps_lo, result.eps_before) == (
            "NEED MORE DATA",
            *[None] * 3,
        )

    @pytest.mark.parametrize(
        ("before", "options", "cause"),
        [
            ([0, 2], {}, r"before_flags\[1\]"),
            ([0, 0.5], {}, "true or false"),
            ([0, float("nan")], {}, r"before_flags\[1\]"),
            ([0, None], {}, "none missing"),
            (["false"], {}, "booleans or numbers"),
            ([[0, 1]], {}, "flat"),
            ([0], {"paired": True}, "equally many"),
            ([0], {"mode": "bayes"}, "mode"),
            ([0], {"delta": 2}, "delta"),
        ],
    )
    def test_bad_input_is_named(self, before, options, cause):
        with pytest.raises(BadInputError, match=cause):
            gate_eps(before, [0, 1], **options)


class TestUnits:
    @pytest.mark.parametrize("unit", ["query_id", "event_id", "conversation_id"])
    def test_repeats_are_not_fresh_evidence(self, log, unit):
        result = gate(log(50, ids=unit) * 40, log(50, ids=unit) * 40)
        assert (result.decision, result.n_after) == ("NEED MORE DATA", 50)
        assert f"1,950 {'lines repeat' if unit == 'event_id' else 'labels are set aside'}" in result.notes[0]

    def test_the_later_word_on_one_decision_holds(self, log):
        wrong, right = log(1, [0], ids="event_id", ts=100), log(1, ids="event_id", ts=200)
        assert gate(wrong + right, right + wrong).d_eps == gate(right, right + wrong).eps_after == 0

    def test_feedback_and_forced_picks_stay_out(self, log):
        extra = log(50, range(50), ids=None, label_source="feedback") + log(50, ids=None, forced=True)
        result = gate(log(300), log(300) + extra)
        assert (result.eps_after, result.n_after) == (0, 300)
        assert "50 labels are feedback" in result.notes[0]

    def test_selectors_are_never_pooled_and_tags_not_in_silence(self, log):
        with pytest.raises(BadInputError, match=r"mixes selectors \('default', 'router'\)"):
            gate(log(5), log(5) + log(5, selector="router"))
        assert "'v1', 'v2'" in gate(log(5, ids=None, tag="v1") + log(5, ids=None, tag="v2"), log(5)).notes[0]

    def test_one_event_id_in_several_traces_is_refused(self, log):
        repeats = [
            replace(each, event_id=str(i % 5), trace_id=f"{i:032x}")
            for i, each in enumerate(log(50, (), ids=None))
        ]
        with pytest.raises(BadInputError, match="one event_id in different"):
            gate(log(50, ()), repeats)

    @pytest.mark.parametrize(("scored", "method"), [(True, "judge-assisted"), (False, "unpaired")])
    def test_it_agrees_with_the_live_monitor(self, log, scored, method):
        rng = random.Random(1)
        before, after = (
            [
                replace(
                    each,
                    event_id=f"{tag}-{i}",
                    conversation_id=f"c{i // 3}",
                    judge_wrong=rng.random() if scored else None,
                )
                for i, each in enumerate(log(900, every(step, 900), ids=None, tag=tag))
            ]
            for tag, step in (("v1", 20), ("v2", 7))
        )
        rig = Rig(baseline="v1")
        rig.send(before + after)
        live = rig.status("v2")
        result = gate(before, after)
        assert (result.n_after, result.decision, result.method) == (300, live.decision, method)
        assert live.method == method
        assert (result.d_eps_lo, result.d_eps_hi) == (live.d_eps_lo, live.d_eps_hi)

    @pytest.mark.parametrize("unit", [None, "query_id"])
    @pytest.mark.parametrize("order", [1, -1], ids=["score first", "gold first"])
    def test_a_score_meets_its_gold_on_another_line_as_in_the_live_monitor(self, log, unit, order):
        def window(tag, step):
            whole = [
                replace(each, event_id=f"e{i}", judge_wrong=0.1 + 0.8 * each.gold_wrong)
                for i, each in enumerate(log(3000, every(step, 3000), ids=unit, tag=tag))
            ]
            scores = [replace(each, target=None) for each in whole]
            gold = [replace(each, judge_wrong=None) for each in whole[:600]]
            return whole[:600] + scores[600:], (scores + gold)[::order]

        (old_joined, old), (new_joined, new) = window("v1", 20), window("v2", 10)
        rig = Rig(baseline="v1")
        rig.send(old + new)
        live, result = rig.status("v2"), gate(old, new)
        assert result == gate(old_joined, new_joined)
        assert (result.method, result.n_after) == (live.method, 600) == ("judge-assisted", 600)
        assert (result.d_eps_lo, result.d_eps_hi) == (live.d_eps_lo, live.d_eps_hi)

    @pytest.mark.parametrize(
        ("other", "score"), [({"ts": 3}, 0.9), ({"ts": 1}, 0.2), ({"ts": 3, "tag": "v2"}, 0.2)]
    )
    def test_gold_takes_the_latest_score_of_its_own_decision(self, other, score):
        gold, counted = Decision("a", target="a", event_id="e", ts=2, judge_wrong=0.2), {}
        count_lines(
            Log([gold, Decision("a", event_id="e", judge_wrong=0.9, **other)]),
            counted.__setitem__,
            by_tag=True,
        )
        assert [each.judge_wrong for each in counted.values()] == [score]

    @pytest.mark.parametrize("event_ids", [("e1", "e2"), ("e2", "e1"), (None, None)])
    def test_gold_never_takes_the_score_of_another_decision_in_its_unit(self, event_ids):
        gold, judged = (Decision("a", event_id=each, query_id="q") for each in event_ids)
        arm = count(Log([replace(gold, target="a"), replace(judged, judge_wrong=0.9)]), "the log").arm
        assert (arm.gold.n + sum(arm.scored.judge_only), arm.scored.gold.n) == (1, 0)


class TestPairing:
    @pytest.mark.parametrize("ids", ["query_id", "event_id"])
    def test_ids_pair_in_any_order(self, log, ids):
        before = log(400, every(4, 400), ids=ids)
        result = gate(before, before[::-1], paired=True)
        assert (result.decision, result.method, result.notes) == ("ALLOW", "paired", [])

    def test_the_query_pairs_replays_whose_event_ids_differ(self, log):
        before, after = ([replace(d, event_id=run + d.query_id) for d in log(300)] for run in "ab")
        assert gate(before, after, paired=True).n_after == 300

    def test_position_pairs_only_logs_that_line_up(self, log):
        before = log(300, every(4, 300), ids=None)
        assert gate(before, before, paired=True).decision == "ALLOW"
        with pytest.raises(BadInputError, match="has 300 decisions and the candidate has 299"):
            gate(before, before[1:], paired=True)
        with pytest.raises(BadInputError, match=r"decision #\d+ has the target 'skill-"):
            gate(before, before[::-1], paired=True)

    def test_ids_that_do_not_match_are_never_paired_by_position(self, log):
        before = log(300)
        with pytest.raises(BadInputError, match="share no query_id"):
            gate(before, [replace(each, query_id=f"new-{each.query_id}") for each in before], paired=True)
        with pytest.raises(BadInputError, match="300 of the 600 decisions have no query_id"):
            gate(before, log(300, ids=None), paired=True)

    def test_skipping_queries_withholds_allow_but_a_replay_under_way_does_not(self, log):
        before = sorted(log(1000), key=lambda each: hash_rank(each.query_id))  # the order of a replay
        under_way = gate(before, before[:500], paired=True)
        assert (under_way.decision, under_way.n_before) == ("ALLOW", 500)
        assert "500 queries are in one log only" in under_way.notes[0]
        skipping = gate(before, [each for i, each in enumerate(before) if i % 10], paired=True)
        assert (skipping.decision, skipping.labels_needed) == ("NEED MORE DATA", 100)


@pytest.mark.parametrize("paired", [False, True])
class TestOtherChecks:
    def test_a_broken_skill_is_named_and_can_block(self, log, paired):
        before, after = log(5000), log(5000, every(10, 400, first=3))
        result = gate(before, after, paired=paired)
        assert (result.decision, result.regressed_targets) == ("ALLOW", ["skill-3"])
        assert [(c.target, c.chosen, c.count) for c in result.confusions] == [("skill-3", "other", 40)]
        assert gate(before, after, paired=paired, block_regressed_targets=True).decision == "BLOCK"

    def test_forgetting_blocks_and_doubt_withholds(self, log, paired):
        before = log(1000, failed=())
        forgot = gate(before, log(1000, failed=every(5, 1000)), paired=paired)
        assert (forgot.decision, forgot.d_eps, forgot.d_forced) == ("BLOCK", 0, pytest.approx(-0.2))
        unsure = gate(before, log(1000, failed=every(50, 1000)), paired=paired)
        assert (unsure.decision, unsure.labels_needed > 0) == ("NEED MORE DATA", True)

    def test_new_skills_that_fail_are_not_forgetting(self, log, paired):
        new = [Decision(chosen="new", target="new", forced_ok=False, query_id=f"n{i}") for i in range(300)]
        assert gate(log(1000, failed=()), log(1000, failed=()) + new, paired=paired).decision == "ALLOW"


class TestJudge:
    @pytest.fixture
    def judged(self, log):
        def window(gold_wrong):
            gold = [replace(d, judge_wrong=float(d.gold_wrong)) for d in log(1500, gold_wrong)]
            scored = log(15_000, every(10, 15_000), ids=None)
            return gold + [replace(d, judge_wrong=float(d.gold_wrong), target=None) for d in scored]

        return window

    def test_a_judge_stands_in_for_gold(self, judged):
        window = judged(every(10, 1500))
        assert gate(window[:1500], window[:1500]).decision == "NEED MORE DATA"
        assert (gate(window, window).decision, gate(window, window).method) == ("ALLOW", "judge-assisted")

    def test_gold_that_was_not_drawn_at_random_is_reported(self, judged):
        window = judged(every(2, 1500))
        result = gate(window, window)
        assert result.method == "unpaired"
        assert "no random sample" in result.reason


def test_ids_from_numpy_survive_a_log_that_spills_to_disk():
    log = [Decision("a", target="a", event_id=each) for each in np.arange(33_000).astype(str)]
    assert gate(log, log).decision == "ALLOW"
