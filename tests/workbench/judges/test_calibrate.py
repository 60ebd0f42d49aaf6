import json

import numpy as np
import pytest

from pickwatch import ConfidenceModel, calibrate, consensus
from pickwatch.events.errors import BadInputError
from pickwatch.events.parsing import decision_from
from support.judges import routed
from support.terminal import command

LOG = routed(2000)


@pytest.fixture(scope="module")
def fitted():
    return calibrate(LOG)


def measured(n, signals_of):
    """Rows whose signals and outcome are drawn by `signals_of(rng)`."""
    rng = np.random.default_rng(0)
    drawn = (signals_of(rng) for _ in range(n))
    return [{"chosen": "a", "wrong": bool(wrong), "signals": signals} for signals, wrong in drawn]


def test_the_model_is_calibrated_and_ranks_as_well_as_the_best_signal(fitted):
    _, report = fitted
    assert (report.n_fit, report.n_held_out, report.loses) == (1000, 1000, False)
    assert report.model.ece.estimate < 0.03
    assert min(each.difference.auroc.estimate for each in report.raw_signals) > -0.01
    assert report.variants[0].difference.brier.hi < 0, "the labels improve on the prior"
    first, *_, last = report.learning_curve
    assert last.interval_width < first.interval_width / 2
    assert report.risk_coverage[-1].risk < report.risk_coverage[0].risk / 4
    assert report.label_worth > 1.2


def test_the_held_out_labels_do_not_shape_the_model(fitted):
    model, _ = fitted
    spoiled = [
        row if model.was_fitted_on(decision_from(row)) else row | {"target": f"t{at % 8}"}
        for at, row in enumerate(LOG)
    ]
    again, report = calibrate(spoiled)
    assert again.axes == model.axes
    assert np.array_equal(again.table.concentration, model.table.concentration)
    assert report.verdict.startswith(
        "The model loses: it tells right picks from wrong ones no better than chance"
    )


def test_a_target_added_to_the_top_scores_gives_nothing_away():
    def top_three(row, *more):
        names = [*sorted(row["scores"], key=row["scores"].get)[-3:], *more]
        return row | {"scores": {name: row["scores"][name] for name in names}}

    log = routed(400, skill=1)
    _, leaky = calibrate([top_three(row, row["target"]) for row in log])
    assert leaky == calibrate([top_three(row) for row in log])[1]


def test_it_says_so_when_a_raw_signal_beats_it_and_the_latent_form_recovers():
    def signals_of(rng):
        cause = rng.normal()
        weak = {f"weak{at}": cause + 3 * rng.normal() for at in range(3)}
        return weak | {"strong": -cause}, cause + 0.3 * rng.normal() < -0.5

    rows = measured(600, signals_of)
    _, plain = calibrate(rows)
    assert plain.loses
    assert plain.verdict.startswith("The model loses to the raw signal 'strong'")
    assert calibrate(rows, latent=True)[1].model.auroc.estimate > plain.model.auroc.estimate + 0.1
    assert calibrate(rows, signals=["strong"])[1].model.auroc.estimate > 0.95


def test_samples_are_signals():
    rng = np.random.default_rng(0)
    rows = []
    for knows in rng.random(300):
        samples = ["right" if rng.random() < knows else f"guess{rng.integers(4)}" for _ in range(5)]
        rows.append({"chosen": consensus(samples).answer, "target": "right", "samples": samples})
    model, report = calibrate(rows)
    assert model.signals == ("agreement", "answerability", "dispersion")
    assert report.model.auroc.lo > 0.6


def test_the_untrained_model_tells_an_agent_when_to_defer_and_learns():
    model, sure, torn = ConfidenceModel(), consensus(["a"] * 4).signals, consensus(list("abcd")).signals
    assert [model.should_defer(each, below=0.6) for each in (sure, torn, None)] == [False, True, True]
    assert model.assess(torn) == model.resolve_conflict(
        {"DataQuality": 4, "TaskStatus": 0, "ToolReliability": 4}
    )
    for _ in range(20):
        model.observe(torn, True)
    assert not model.should_defer(torn, below=0.6)
    with pytest.raises(BadInputError, match="'dispersion'"):
        model.assess(sure | {"dispersion": float("nan")})


@pytest.mark.parametrize("latent", [(), ("--latent",)])
def test_the_command_saves_the_model_that_it_reports_on(write, tmp_path, latent):
    done = command("calibrate", write("log", LOG[:400]), "--out", tmp_path / "model.json", *latent)
    assert done.returncode == 0
    assert all(heading in done.stdout for heading in ("Reliability", "Learning curve", "of 125 cells"))
    model, loaded = (
        calibrate(LOG[:400], latent=bool(latent))[0],
        ConfidenceModel.load(tmp_path / "model.json"),
    )
    signals = model.signals_of(LOG[-1]["scores"], LOG[-1]["chosen"])
    assert (loaded.assess(signals), loaded.fitted_on) == (model.assess(signals), model.fitted_on)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "pickwatch-confidence/v2"}, "its format is 'pickwatch-confidence/v2'"),
        ({"table": [[1, 1, 1, 1, -1]] * 5}, "above 0"),
        ({"table": [[1] * 5] * 5}, "must match the table"),
        ({"table": {}}, "table"),
        ({"signals": ["margin"]}, "a weight for every signal"),
        ({"error_rate": 2}, "error_rate"),
    ],
)
def test_a_damaged_model_file_is_refused(fitted, tmp_path, change, cause):
    path = tmp_path / "model.json"
    fitted[0].save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(BadInputError, match=cause):
        ConfidenceModel.load(path)


def negated(row):
    return row | {"scores": {name: -score for name, score in row["scores"].items()}}


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        ([], (), "has a `target` or `wrong`"),
        (LOG[:9], (), "too few"),
        ([row | {"query_id": "one"} for row in LOG[:200]], (), "too few"),
        ([row | {"scores": None} for row in LOG[:9]], (), "no labelled decision has `samples`"),
        (list(map(negated, LOG[:9])), (), "look like distances"),
        ([LOG[0], LOG[1] | {"selector": "other"}], (), "mixes selectors"),
        ([LOG[0] | {"samples": ["one"]}], (), "line 1"),
        (LOG[:9], ("--signals", "luck"), "no signal 'luck', only 'margin'"),
        (LOG[:9], ("--alpha", 2), "alpha must be"),
    ],
)
def test_a_log_that_cannot_be_fitted_says_why(write, tmp_path, log, options, cause):
    done = command("calibrate", write("log", log), "--out", tmp_path / "model.json", *options)
    assert (done.returncode, (tmp_path / "model.json").exists()) == (1, False)
    assert cause in done.stderr


def test_the_model_does_not_replace_its_log(write):
    log = write("log", LOG[:200])
    assert "would overwrite the log" in command("calibrate", log, "--out", log).stderr
