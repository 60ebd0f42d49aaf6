"""The disagreement gate. Each verdict is asked of files and of a live monitor, which must agree."""

import random

import pytest
from msgspec.structs import replace

from pickwatch import Decision, gate
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank
from pickwatch.events.model import Label
from pickwatch.events.parsing import label_from
from pickwatch.workbench.analysis.gate import disagreements
from pickwatch.workbench.logs import Log
from support.rig import DAY, HOUR, Rig

WAIT = "NEED MORE DATA"
N = 1200
IDS = sorted((f"q{at}" for at in range(N)), key=hash_rank)  # so that a position is a place in the order
TRUTH = {query: f"tool_{'abcdefghij'[at // 7 % 10]}" for at, query in enumerate(IDS)}


def picks(tag, wrong=(), *, labelled=(), pick="tool_z"):
    wrong, labelled = set(wrong), set(labelled)
    return [
        Decision(
            pick if at in wrong else target,
            tag=tag,
            query_id=query,
            target=target if at in labelled else None,
        )
        for at, (query, target) in enumerate(TRUTH.items())
    ]


def answers(places, spelt=str):
    return [Label(query_id=IDS[at], target=spelt(TRUTH[IDS[at]])) for at in places]


def judged(before, after, labels=(), renamed=(), trust=()):
    rig = Rig(baseline="v1", paired="*", renamed=renamed, trust=[f"*:{kind}" for kind in trust])
    rig.send(before + after, labels)
    live, result = (
        rig.status("v2"),
        gate(before, after, paired=True, labels=labels, renamed=renamed, trust=trust),
    )
    for name in ("decision", "pairs", "disagreements", "unanswered", "d_eps_lo", "d_eps_hi", "withheld"):
        assert getattr(live, name) == getattr(result, name), name
    return result


BROKEN, FIXED = range(5, N, 12), range(11, N, 24)  # a rise of four points


class TestVerdicts:
    def test_versions_that_pick_alike_need_no_label(self):
        result = judged(picks("v1"), picks("v2", [600, 900]))
        assert (result.decision, result.pairs, result.disagreements, result.unanswered) == ("ALLOW", N, 2, 2)
        assert (result.eps_before, result.eps_after) == (None, None)

    def test_too_few_pairs_ask_for_queries_and_not_for_labels(self):
        result = judged(picks("v1")[:60], picks("v2")[:60])
        assert (result.decision, result.labels_needed, result.enough_pairs) == (WAIT, None, False)
        assert "more queries to both versions" in result.reason

    def test_the_first_rows_block_a_worse_version_and_allow_a_better_one(self):
        result = judged(picks("v1"), picks("v2", BROKEN))
        assert (result.decision, result.unanswered, result.enough_pairs) == (WAIT, 100, True)
        assert "100 of those have no answer yet. `pickwatch sample --paired`" in result.reason
        assert judged(picks("v1"), picks("v2", BROKEN), answers(BROKEN[:12])).decision == "BLOCK"
        better = [
            replace(each, chosen=f"tool_{'abcdefghij'[at % 10]}x") if at in BROKEN else each
            for at, each in enumerate(picks("v1"))
        ]
        assert judged(better, picks("v2"), answers(BROKEN[:12]), trust=["lost_picks"]).decision == "ALLOW"

    def test_a_skipped_row_costs_only_itself(self):
        assert judged(picks("v1"), picks("v2", BROKEN), answers(BROKEN[1:16])).decision == "BLOCK"

    @pytest.mark.parametrize("inline", [False, True])
    def test_answering_only_what_suits_gives_no_wrong_verdict(self, inline):
        for was, now, chosen in ((FIXED, BROKEN, FIXED), (BROKEN, FIXED, FIXED)):
            before, after = (
                picks(tag, wrong, labelled=chosen if inline else ())
                for tag, wrong in (("v1", was), ("v2", now))
            )
            assert judged(before, after, () if inline else answers(chosen)).decision == WAIT

    def test_labels_on_easy_queries_are_no_sample(self):
        easy = [at for at in range(600) if at not in BROKEN]
        before, after = picks("v1", [0, 1], labelled=easy), picks("v2", [0, 1, *BROKEN], labelled=easy)
        assert judged(before, after).decision == WAIT

    def test_a_random_sample_decides_as_it_would_alone(self):
        sample = random.Random(0).sample(range(N), 300)
        before, after = picks("v1", labelled=sample), picks("v2", BROKEN, labelled=sample)
        alone = gate(*([each for each in log if each.target] for log in (before, after)), paired=True)
        result = judged(before, after)
        assert (
            (result.decision, result.eps_after)
            == (alone.decision, alone.eps_after)
            == ("BLOCK", alone.eps_after)
        )

    def test_gaps_in_nearly_complete_labels_count_only_where_the_versions_disagree(self):
        most = [at for at in range(N) if at % 5 or at < 100]
        assert judged(picks("v1", BROKEN, labelled=most), picks("v2", labelled=most)).decision == "ALLOW"
        gaps = set(range(N)).difference(most)
        assert (
            judged(picks("v1", [1], labelled=most), picks("v2", {1, *gaps}, labelled=most)).decision == WAIT
        )

    def test_confirmed_picks_of_one_version_are_no_sample(self):
        right = [at for at in range(0, N, 2) if at not in BROKEN] + list(FIXED)
        assert judged(picks("v1", FIXED), picks("v2", BROKEN, labelled=right)).decision == WAIT

    def test_labels_that_tell_the_same_pick_apart_are_believed(self):
        def log(tag, wrong, labelled):
            return [
                replace(each, wrong=at in wrong) if at < labelled else each
                for at, each in enumerate(picks(tag))
            ]

        assert judged(log("v1", (), 200), log("v2", BROKEN, 200)).decision == "BLOCK"
        assert "need labels too" in judged(log("v1", (), 40), log("v2", BROKEN, 40)).reason

    def test_versions_that_agree_on_nonsense_are_not_allowed(self):
        assert judged(*(picks(tag, range(N), pick=None) for tag in ("v1", "v2"))).withheld == ("baseline",)
        logs = (picks(tag, range(N), pick="call") for tag in ("v1", "v2"))
        assert judged(*logs, answers(range(30))).withheld == ("baseline",)

    def test_labels_on_disagreements_do_not_pass_a_ceiling(self):
        rig, chosen = Rig(baseline="v1", paired="*", max_eps=0.2), range(0, N, 8)
        rig.send(picks("v1", chosen, labelled=chosen) + picks("v2", [0], labelled=chosen))
        assert rig.status("v2").withheld == ("sample",)

    def test_small_rises_that_need_no_label_add_up(self):
        rig, seen = Rig(paired="*"), []
        for release in range(13):
            rig.send(
                picks(f"r{release}", [at for at in range(N) if at % 150 in range(3, 3 + 11 * release, 11)])
            )
            rig.now += 2 * HOUR
            seen.append(rig.status(f"r{release}"))
        assert (seen[2].decision, seen[-1].withheld) == ("ALLOW", ("anchor",))
        listed = rig.engine.read_model.disagreements("r12", None, None, rig.now)
        rig.label(*(Label(query_id=each.query_id, target=TRUTH[each.query_id]) for each in listed[:40]))
        assert ((status := rig.status("r12")).decision, "since r0" in status.reason) == ("BLOCK", True)

    def test_a_query_with_no_pick_counts_against_allow(self):
        after = [
            replace(each, chosen=None, unmatched=True) if at in BROKEN else each
            for at, each in enumerate(picks("v2"))
        ]
        assert (result := judged(picks("v1"), after)).decision == WAIT
        assert set(result.withheld) == {"unmatched", "skipped"}

    def test_event_ids_pair_without_labels(self):
        before, after = (
            [replace(each, query_id=None, event_id=each.query_id) for each in log]
            for log in (picks("v1"), picks("v2", BROKEN))
        )
        assert judged(before, after).unanswered == 100
        assert judged(before, after, answers(BROKEN[:12])).decision == "BLOCK"
        with pytest.raises(BadInputError, match="fits both logs"):
            gate(before, after, paired=True, labels=[Label(event_id=IDS[5], wrong=True, label_source="gold")])


class TestAnswers:
    @pytest.mark.parametrize(
        "spelt", [str.upper, lambda name: f' "{name.replace("_", "-")}" ', "mcp__shop__{}".format]
    )
    def test_another_spelling_counts(self, spelt):
        assert judged(picks("v1"), picks("v2", BROKEN), answers(BROKEN[:12], spelt)).decision == "BLOCK"

    @pytest.mark.parametrize(
        "spelt", ["{}s".format, "{}, tool_y".format, lambda _: "unsure", lambda _: "before"]
    )
    def test_what_names_no_pick_leaves_its_disagreement_open(self, spelt):
        result = judged(picks("v1"), picks("v2", BROKEN), answers(BROKEN, spelt))
        assert (result.decision, result.unanswered) == (WAIT, 100)
        assert "leave their disagreements open" in result.reason

    def test_a_name_that_fits_both_picks_settles_nothing(self):
        before, after = (
            [
                replace(each, chosen=f"{server if at in BROKEN else 'shop'}__{each.chosen}")
                for at, each in enumerate(picks(tag))
            ]
            for tag, server in (("v1", "shop"), ("v2", "wiki"))
        )
        assert judged(before, after, answers(BROKEN)).unanswered == 100

    @pytest.mark.parametrize("old", [str.upper, "shop__{}".format])
    def test_the_old_spelling_of_a_tool_is_no_mistake_of_the_baseline(self, old):
        before = [replace(each, chosen=old(each.chosen)) for each in picks("v1")]
        assert (
            judged(before, picks("v2", BROKEN), answers(range(N)), trust=["lost_picks"]).decision != "ALLOW"
        )

    def test_a_later_answer_corrects_an_earlier_one_and_a_target_on_a_line(self):
        mistaken = [replace(each, target="tool_z") for each in answers(BROKEN)]
        assert judged(picks("v1"), picks("v2", BROKEN), mistaken + answers(BROKEN)).decision == "BLOCK"
        assert (
            judged(picks("v1", labelled=range(N)), picks("v2", BROKEN, labelled=range(N)), mistaken).decision
            == "ALLOW"
        )

    def test_a_target_on_one_line_serves_every_tag(self):
        first, before, after = picks("v0", labelled=range(N)), picks("v1"), picks("v2", BROKEN)
        assert judged(picks("v1", labelled=range(N)), after).decision == "BLOCK"
        rig, log = Rig(baseline="v1", paired="*"), first + before + after
        rig.send(log)
        assert rig.status("v2").decision == "BLOCK"
        assert gate(Log(log, tag="v1"), Log(log, tag="v2"), paired=True).decision == "BLOCK"
        assert gate(before, after, paired=True, labels=first).decision == "BLOCK"

    def test_a_target_that_is_withdrawn_serves_no_tag(self):
        rig, label = Rig(baseline="v1", paired="*"), Label(event_id="e", origin="ann", label_source="gold")
        rig.send([Decision("a", tag="v0", query_id="q", event_id="e")], [replace(label, target="a")])
        rig.send([Decision(pick, tag=tag, query_id="q") for tag, pick in (("v1", "a"), ("v2", "b"))])
        assert rig.status("v2").unanswered == 0
        rig.now += 1
        rig.label(replace(label, withdrawn=True))
        assert rig.status("v2").unanswered == 1

    def test_answers_outlast_restarts_and_releases_but_stay_out_of_eps(self, tmp_path):
        rig = Rig(tmp_path, paired="*")
        rig.label(*answers(BROKEN[:12]))
        for tag in ("v1", "v2"):
            rig.wait(60 * DAY)
            rig.send(picks(tag))
        rig.engine.close()
        rig = Rig(tmp_path, now=rig.now + HOUR, paired="*")
        rig.send(picks("v3", BROKEN))
        assert ((status := rig.status("v3")).decision, status.unanswered, status.eps) == ("BLOCK", 88, None)

    def test_live_pairs_go_by_the_hour_of_their_arrival(self):
        rig = Rig(baseline="v1", paired="*")
        for half in (slice(600, N), slice(600)):
            rig.send(picks("v1")[half] + picks("v2", BROKEN)[half])
            rig.now += 2 * HOUR
        listed = rig.engine.read_model.disagreements("v2", None, None, rig.now)
        assert [each.query_id for each in listed] == [IDS[at] for at in (*BROKEN[50:], *BROKEN[:50])]

    def test_an_easy_first_hour_does_not_speak_for_the_queries_that_follow(self):
        rig, after = Rig(baseline="v1", paired="*"), picks("v2", range(1, N, 6))
        for half in (slice(0, N, 2), slice(1, N, 2)):
            rig.send(picks("v1")[half] + after[half])
            rig.now += 2 * HOUR
        assert "too uncertain" in rig.status("v2").reason


class TestTools:
    RARE = range(300, N, 45)

    def logs(self, new_name):
        return [
            [replace(each, chosen=name) if at in self.RARE else each for at, each in enumerate(picks(tag))]
            for tag, name in (("v1", "refund"), ("v2", new_name))
        ]

    def said(self, target, places):
        return [Label(query_id=IDS[at], target=target) for at in places]

    def test_lost_picks_hold_allow_until_the_answers_block_it_or_clear_it(self):
        logs = self.logs("tool_a")
        assert ((result := judged(*logs)).decision, result.withheld) == (WAIT, ("lost_picks",))
        blocked = judged(*logs, self.said("refund", self.RARE))
        assert (blocked.decision, blocked.regressed_targets) == ("BLOCK", ["refund"])
        assert judged(*logs, self.said("tool_a", self.RARE[:13])).decision == "ALLOW"

    def test_they_are_listed_first_once_eps_is_settled(self):
        before, after = self.logs("tool_a")
        after[290] = replace(after[290], chosen="tool_z")
        assert [each.query_id for each in disagreements(before, after)] == [
            IDS[at] for at in (*self.RARE, 290)
        ]

    def test_what_a_tool_gained_is_listed_before_the_other_disagreements(self):
        before, after = self.logs("tool_a")
        after[280], after[290] = replace(after[280], chosen="tool_z"), replace(after[290], chosen="refund")
        assert [each.query_id for each in disagreements(before, after)][-2:] == [IDS[290], IDS[280]]

    def test_a_tool_that_lost_many_does_not_keep_eps_waiting(self):
        lost = [at for at, query in enumerate(IDS) if at > 500 and TRUTH[query] == "tool_a"]
        wrong = sorted({*range(0, N, 10), *lost})
        listed = [each.query_id for each in disagreements(picks("v1"), picks("v2", wrong))]
        assert {IDS[at] for at in wrong[:30]} <= set(listed[:35])

    def test_a_rare_tool_whose_queries_show_no_decision_is_lost(self):
        before, after = self.logs("refund")
        for at in self.RARE[:8]:
            after[at] = replace(after[at], chosen=None, unmatched=True)
        assert judged(before, after).withheld == ("lost_picks",)
        assert judged(before, after, trust=["skipped"]).decision == "ALLOW"

    def test_picking_nothing_can_be_lost_too(self):
        before, after = self.logs("tool_a")
        before = [replace(each, chosen=None) if each.chosen == "refund" else each for each in before]
        assert judged(before, after).withheld == ("lost_picks",)
        assert judged(before, after, self.said("(nothing)", self.RARE)).decision == "BLOCK"

    def test_answering_only_what_a_tool_lost_does_not_name_it(self):
        before, after = self.logs("tool_a")
        for at in self.RARE:
            after[at + 1] = replace(after[at + 1], chosen="refund")
        assert judged(before, after, self.said("refund", self.RARE)).regressed_targets == []

    def test_a_renamed_tool_can_be_mapped(self):
        logs = self.logs("give_back")
        assert "--renamed OLD=NEW" in judged(*logs).reason
        assert ((result := judged(*logs, renamed=["refund=give_back"])).decision, result.disagreements) == (
            "ALLOW",
            0,
        )
        labelled = [
            [replace(new, target=old.chosen) for old, new in zip(logs[0], log, strict=True)] for log in logs
        ]
        assert judged(*labelled).decision == "BLOCK"
        assert judged(*labelled, renamed=["refund=give_back"]).decision == "ALLOW"


class TestSeveralSteps:
    def runs(self, tag, second):
        return [
            replace(
                each,
                chosen=name,
                event_id=f"{tag}-{at}-{step}",
                trace_id=f"{tag[1]}{at:031x}",
                ts=1_799_999_000 + step,
            )
            for at, each in enumerate(picks(tag)[:500])
            for step, name in enumerate([each.chosen, *second(at)])
        ]

    def test_the_same_runs_agree_whichever_pick_is_drawn(self):
        result = judged(*(self.runs(tag, lambda _: ["pay", "mail"]) for tag in ("v1", "v2")))
        assert (result.decision, result.disagreements) == ("ALLOW", 0)

    @pytest.mark.parametrize("instead", [["mail"], []], ids=["another tool", "stops early"])
    def test_a_later_step_is_a_question_of_its_own(self, instead):
        before = self.runs("v1", lambda _: ["pay"])
        after = self.runs("v2", lambda at: instead if at in BROKEN else ["pay"])
        assert judged(before, after, answers(range(500))).decision == WAIT
        listed = disagreements(before, after)
        assert (listed[0].query_id, listed[0].after) == (f"{IDS[5]} after tool_a", tuple(instead))
        labels = [Label(query_id=each.query_id, target="pay") for each in listed[:12]]
        assert judged(before, after, labels).decision == "BLOCK"


@pytest.mark.parametrize(("target", "verdict"), [("{} + tool_y", "BLOCK"), ("{}|tool_y", "ALLOW")])
def test_an_answer_can_say_that_a_dropped_parallel_call_was_needed(target, verdict):
    some = range(0, N, 20)
    before = [replace(each, also_chosen=("tool_y",) * (at in some)) for at, each in enumerate(picks("v1"))]
    labels = [label_from({"query_id": IDS[at], "target": target.format(TRUTH[IDS[at]])}) for at in some]
    assert judged(before, picks("v2"), labels, trust=["lost_picks"]).decision == verdict
