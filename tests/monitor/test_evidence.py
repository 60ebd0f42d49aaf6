"""Situations whose truth is known, in which the labels taken at face value would give the wrong verdict."""

import pytest
from msgspec.structs import replace

from pickwatch import Decision
from pickwatch.estimators.counts import Counts
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.events.errors import BadInputError
from support.rig import DAY, HOUR, MINUTE
from support.story import MIDNIGHT, SKILLS, Story

WAIT = "NEED MORE DATA"


@pytest.fixture
def story():
    made = []

    def new(**rules):
        made.append(Story(**rules))
        return made[-1]

    yield new
    for each in made:
        each.monitor.close()


def at_face_value(world):
    counts = (Counts(each.labelled, each.wrong) for each in map(world.monitor.verdict, ("v1", "v2")))
    return compare_unpaired(*counts, delta=0.02, alpha=0.05).verdict


def by_day(at):
    return 8 * HOUR <= at % DAY < 20 * HOUR


class TestLikeWithLike:
    @pytest.mark.parametrize(("hour", "rise", "wrong"), [(10, 0.03, "ALLOW"), (21, 0, "BLOCK")])
    @pytest.mark.parametrize("beside", [0, 1000], ids=["alone", "side by side"])
    def test_a_canary_meets_the_baselines_same_hours(self, story, hour, rise, wrong, beside):
        world, start = story(), 2 * DAY + hour * HOUR

        def make(tag, at):
            return world.pick(tag, at, (0.03 if by_day(at) else 0.2) + rise * (tag == "v2"))

        world.send(make, 0, start, {"v1": 6000})
        world.send(make, start, start + 2 * HOUR, {"v1": beside, "v2": 1500})
        assert at_face_value(world) == wrong != world.look().decision

    def test_a_split_that_moves_weighs_each_stretch_alike(self, story):
        world = story()

        def make(tag, at):
            return world.pick(tag, at, (0.03 if by_day(at) else 0.2) + 0.03 * (tag == "v2"))

        world.send(make, 4 * HOUR, 5 * HOUR, {"v1": 50})
        world.send(make, 5 * HOUR, 8 * HOUR, {"v1": 2500, "v2": 200})
        world.send(make, 8 * HOUR, 11 * HOUR, {"v1": 600, "v2": 2500})
        assert at_face_value(world) == "ALLOW" != world.look().decision

    @pytest.mark.parametrize("is_beside", [True, False], ids=["side by side", "a day later"])
    def test_a_sheet_holds_only_the_baselines_decisions_that_are_compared(self, story, is_beside):
        world, start = story(), DAY + 10 * HOUR

        def make(tag, at):
            return world.pick(tag, at, 0.05, gold=False)

        world.send(make, 0, DAY, {"v1": 480})
        world.send(make, start - 240, start, {"v1": 30})
        world.send(make, start, start + HOUR, {"v1": 100 * is_beside, "v2": 100})
        rows = world.monitor.sample("v1", 1000, seed=0)
        assert len(rows) == (100 if is_beside else 20)
        assert all(10 * HOUR <= each.ts % DAY < 11 * HOUR for each in rows)

    def test_errors_just_before_a_canary_do_not_excuse_it(self, story):
        world = story()
        world.send(lambda tag, at: world.pick(tag, at, 0.9), HOUR - 200, HOUR, {"v1": 15})
        world.send(lambda tag, at: world.pick(tag, at, tag == "v2"), HOUR, 2 * HOUR, {"v1": 300, "v2": 300})
        assert world.look().d_eps == 1

    def test_uploads_a_moment_apart_are_compared_whole(self, story):
        world = story()
        for at, tag, eps in [(0, "v1", 1), (2, "v2", 1), (HOUR, "v1", 0), (HOUR + 2, "v2", 0)]:
            world.send(lambda tag, at, eps=eps: world.pick(tag, at, eps), at, at + 1, {tag: 100})
        assert world.look().d_eps == 0

    def test_easier_targets_do_not_hide_a_rise(self, story):
        world = story()

        def make(tag, at):
            skill = world.rng.choice(SKILLS[: 3 if tag == "v2" else 5])
            return world.pick(
                tag, at, 0.25 if skill in SKILLS[3:] else 0.02 + 0.03 * (tag == "v2"), skill=skill
            )

        status = world.canary(make, 1000)
        assert at_face_value(world) == "ALLOW"
        assert "traffic" in status.withheld

    @pytest.mark.parametrize(("drifting", "blocks"), [({"v1", "v2"}, False), ({"v2"}, True)])
    def test_drift_blocks_only_if_the_baseline_did_not_share_it(self, story, drifting, blocks):
        world = story()
        status = world.canary(
            lambda tag, at: world.pick(tag, at, 0.25 if tag in drifting and at > 3 * HOUR else 0.03),
            700,
            hours=3,
        )
        assert status.drift is not None
        assert (status.decision == "BLOCK") == blocks

    def test_nightly_replays_are_no_new_chances_to_pass(self, story):
        world, figures = story(paired="*", baseline="v1"), set()
        for night in range(12):
            start, queries = night * DAY, iter([*range(100)] * 2)

            def make(tag, at, queries=queries):
                return world.pick(tag, at, 0.2, skill="search", query_id=f"q{next(queries)}")

            world.send(make, start, start + HOUR, {"v1": 100, "v2": 100})
            status = world.look()
            figures.add((status.counted, status.d_eps))
        assert len(figures) == 1


class TestLabelDesigns:
    def test_right_labels_inline_wait_for_the_wrong_ones_that_come_later(self, story):
        world, due = story(), []

        def make(tag, at):
            return world.pick(tag, at, 0.15 if tag == "v2" else 0.05, gold=lambda wrong: not wrong)

        for start in range(0, 4 * HOUR, 20 * MINUTE):
            sizes = {"v1": 200} if start < 3 * HOUR else {"v1": 200, "v2": 700}
            made = world.send(make, start, start + 20 * MINUTE, sizes)
            world.answer(due)
            due = [each for each in made if each.target is None]
            if start == 3 * HOUR:
                assert at_face_value(world) == "ALLOW"
            if start >= 3 * HOUR:
                world.look()
        assert "ALLOW" not in world.verdicts

    def test_a_slow_clock_does_not_skip_the_wait(self, story):
        world = story()
        world.send(lambda tag, at: world.pick(tag, at, 0.05), 0, HOUR, {"v1": 2000})
        made = world.send(
            lambda tag, at: world.pick(tag, at - 2 * HOUR, 0.15, gold=False),
            4 * HOUR,
            4 * HOUR + 600,
            {"v2": 900},
        )
        world.answer(each for each in made if not world.is_wrong(each))
        assert (at_face_value(world), world.look().decision) == ("ALLOW", WAIT)

    def test_confirmed_right_picks_alone_are_no_evidence(self, story):
        world = story()
        status = world.canary(lambda tag, at: world.pick(tag, at, 0.4, gold=lambda wrong: not wrong), 500)
        assert (at_face_value(world), status.withheld) == ("ALLOW", ("sample",))

    @pytest.mark.parametrize("trust", [(), ("default:unlabelled",)])
    def test_the_few_that_lack_a_label_count_against_allow(self, story, trust):
        world = story(trust=trust)

        def make(tag, at):
            return world.pick(
                tag, at, 0.12 if tag == "v2" else 0.04, gold=lambda wrong: tag == "v1" or not wrong
            )

        status = world.canary(make, 500)
        assert (status.decision, status.withheld) == (("ALLOW", ()) if trust else (WAIT, ("unlabelled",)))

    def test_a_review_queue_in_the_gold_gives_no_verdict(self, story):
        world = story()

        def make(tag, at):
            made = world.pick(tag, at, 0.08 if tag == "v2" else 0.05)
            is_flagged = world.chance(0.8 if world.is_wrong(made) else 0.02)
            is_labelled = world.chance(0.25) or (is_flagged and tag == "v1")
            return replace(made, judge_wrong=float(is_flagged), target=made.target if is_labelled else None)

        status = world.canary(make, 1500)
        assert (at_face_value(world), status.withheld) == ("ALLOW", ("sample",))
        assert "the judge's score" in status.reason

    def test_labels_on_opening_turns_are_no_sample_of_conversations(self, story):
        world = story()

        def make(tag, at):
            rates = [0.05, 0.05] if tag == "v1" else [0.01, 0.4]
            return [
                world.pick(tag, at + turn, eps, gold=turn == 0, conversation_id=f"{tag}{at}")
                for turn, eps in enumerate(rates)
            ]

        status = world.canary(make, 800)
        assert (at_face_value(world), status.withheld) == ("ALLOW", ("sample",))

    def test_where_only_first_picks_are_labelled_it_says_so(self, story):
        world = story()

        def make(tag, at):
            first, *later = world.run(tag, at, [0.08 if tag == "v1" else 0.02] * 3)
            return [first, *(replace(each, target=None) for each in later)]

        status = world.canary(make, 400)
        assert (status.decision, status.counted) == ("ALLOW", 800)
        assert "first pick" in status.reason

    def test_every_row_of_a_sheet_counts_and_open_rows_count_against_allow(self, story):
        world = story()

        def make(tag, at):
            eps = 0.25 if tag == "v2" else 0.1
            return world.run(
                tag, at, [eps] * world.rng.choice([1, 6]), gold=False, conversation_id=f"{tag}{at}"
            )

        world.canary(make, 400)
        world.answer(world.monitor.sample("v1", 400, seed=0))
        sheet = world.monitor.sample("v2", 200, seed=1) + world.monitor.sample("v2", 200, seed=2)
        world.answer(each for each in sheet if not world.is_wrong(each))
        assert (at_face_value(world), world.look().withheld) == ("ALLOW", ("unlabelled",))
        world.answer(world.monitor.sample("v2", 400, unanswered=True))
        status = world.look()
        assert (status.counted, status.decision) == (400, "BLOCK")

    def test_the_scores_of_an_earlier_judge_are_left_out(self, story):
        world = story()
        for hour, (name, score) in enumerate([("strict", 1.0), ("lax", 0.0)]):
            world.send(
                lambda tag, at, name=name, score=score: world.pick(
                    tag, at, 1, judge_wrong=score, judge_name=name
                ),
                hour * HOUR,
                (hour + 1) * HOUR,
                {"v2": 100 + hour},
            )
        status = world.look()
        assert (status.judged_wrong, status.judge_recall) == (101, 0)


class TestNames:
    @pytest.mark.parametrize(
        ("target", "tool"),
        [
            ("Find_Order", "find_order"),
            ('"find order"', "findOrder"),
            ("find_order", "mcp__shop__find_order"),
        ],
    )
    def test_another_spelling_is_the_same_target(self, story, target, tool):
        world = story()

        def make(tag, at):
            return world.pick(
                tag, at, 0, target=target, chosen="refund" if tag == "v2" and world.chance(0.3) else tool
            )

        assert world.canary(make, 150).decision == "BLOCK"
        assert world.monitor.verdict("v1").eps == 0

    def test_digits_tell_names_apart(self, story):
        world = story()
        assert (
            world.canary(lambda tag, at: world.pick(tag, at, 0, target="plan_1", chosen="plan_2"), 50).eps
            == 1
        )

    def test_a_slip_is_set_aside_and_reported(self, story):
        world = story()

        def make(tag, at):
            if world.chance(0.8):
                return world.pick(tag, at, 0.01)
            return world.pick(tag, at, 0.2 * (tag == "v2"), skill="weather", target="wether")

        status = world.canary(make, 1200)
        assert status.withheld == ("names",)
        assert "wether" in status.reason

    def test_a_baseline_that_misses_everything_measures_nothing(self, story):
        world = story()
        status = world.canary(lambda tag, at: world.pick(tag, at, 0, chosen="call"), 300)
        assert (at_face_value(world), status.withheld) == ("ALLOW", ("baseline",))


class TestHarmThatEpsilonHides:
    @pytest.mark.parametrize(("is_labelled", "verdict"), [(False, WAIT), (True, "BLOCK")])
    def test_a_skill_that_is_never_picked_again(self, story, is_labelled, verdict):
        world = story()

        def make(tag, at):
            if world.chance(0.006):
                return world.pick(tag, at, tag == "v2", skill="rare", gold=is_labelled)
            return world.pick(tag, at, 0.01 if tag == "v2" else 0.04, gold=is_labelled or world.chance(0.2))

        status = world.canary(make, 900)
        assert (at_face_value(world), status.decision) == ("ALLOW", verdict)
        assert "rare" in status.reason

    def test_a_fall_in_task_success_blocks_with_no_gold(self, story):
        world = story()

        def make(tag, at):
            return world.pick(tag, at, 0.03, gold=False, routed_ok=world.chance(0.6 if tag == "v2" else 0.85))

        assert world.canary(make, 200).decision == "BLOCK"

    @pytest.mark.parametrize(("success", "withheld"), [(None, ("runs",)), (True, ())])
    def test_runs_that_stop_early_wait_for_evidence_on_whole_runs(self, story, success, withheld):
        world = story()

        def make(tag, at):
            steps = [0.05] * 3 if tag == "v1" else [0.01] * (3 - world.chance(0.2))
            return world.run(tag, at, steps, routed_ok=success)

        status = world.canary(make, 400)
        assert (at_face_value(world), status.withheld) == ("ALLOW", withheld)

    def test_small_rises_add_up_until_someone_accepts_them(self, story):
        world = story(delta=0.12)
        world.send(lambda tag, at: world.pick(tag, at, 0), 0, HOUR, {"r0": 50})
        for release in range(1, 11):
            start, sizes = release * 3 * HOUR, {f"r{release - 1}": 1400, f"r{release}": 1400}
            world.send(lambda tag, at: world.pick(tag, at, 0.025 * int(tag[1:])), start, start + HOUR, sizes)
            world.send(
                lambda tag, at: world.pick(tag, at, 0), start + HOUR, start + 3 * HOUR, {f"r{release}": 9}
            )
            status = world.look(f"r{release}")
        assert (world.verdicts[0], status.decision) == ("ALLOW", "BLOCK")
        assert "since r0" in status.reason
        world.monitor.promote("r9")
        assert world.look("r10").decision == "ALLOW"


def test_the_selectors_of_a_tag_share_the_chance_of_a_wrong_block(story):
    def lines(selector, tag, wrong):
        picks = ["refund"] * wrong + ["search"] * (1000 - wrong)
        return [Decision(each, target="search", selector=selector, tag=tag, ts=MIDNIGHT) for each in picks]

    world = story(baseline="v1")
    world.monitor.extend(lines("s", "v1", 50) + lines("s", "v2", 86))
    assert world.monitor.verdict("v2", selector="s").decision == "BLOCK"
    world.monitor.extend(each for other in range(19) for each in lines(f"other{other}", "v2", 50)[:60])
    assert world.monitor.verdict("v2", selector="s").decision == WAIT


@pytest.mark.parametrize(
    ("sign", "fields"),
    [
        ("judge", lambda is_bad: {"judge_wrong": float(is_bad)}),
        ("feedback", lambda is_bad: {"wrong": is_bad, "label_source": "feedback"}),
        ("margin", lambda is_bad: {"chosen": "a", "scores": {"a": 1.0, "b": 0.999 if is_bad else 0.1}}),
        ("mix", lambda is_bad: {"chosen": "b" if is_bad else "a"}),
    ],
)
@pytest.mark.parametrize("share", [0.03, 0.3])
def test_a_warning_compares_a_canary_with_its_baseline(story, sign, fields, share):
    world = story()

    def make(tag, at):
        return world.pick(tag, at, 0, gold=False, **fields(world.chance(share if tag == "v2" else 0.03)))

    assert list(world.canary(make, 400).warnings) == [sign] * (share > 0.03)


@pytest.mark.parametrize("entry", ["unlabelled", "default:everything"])
def test_trust_names_a_selector_and_a_kind(story, entry):
    with pytest.raises(BadInputError, match="SELECTOR:KIND"):
        story(trust=[entry])
