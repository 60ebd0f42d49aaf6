"""Reasons not to trust evidence that looks good enough. These can only withhold ALLOW."""

from collections.abc import Iterator

from pickwatch.estimators.sequential.judge import judged_against_ceiling
from pickwatch.monitor.config import Duration
from pickwatch.monitor.verdicts.checks import ALLOW, NEED_MORE_DATA, Finding
from pickwatch.monitor.verdicts.estimates import Estimates, compare, sample_of
from pickwatch.monitor.verdicts.evidence import VerdictInput


def missing_decisions(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    unmatched, skipped = given.candidate.unmatched, given.pairing.skipped.n if given.pairing else 0
    if not (unmatched or skipped):
        return
    results = [compare(given, worst_case=True)]
    if given.rules.max_eps is not None:
        sample = sample_of(given, given.candidate, unmatched)
        results.append(judged_against_ceiling(*sample, given.rules.max_eps, alpha=given.rules.alpha))
    if any(result is not None and result.verdict is not ALLOW for result in results):
        what = (
            f"{unmatched:,} traces with a gold target show no decision"
            if unmatched >= skipped
            else f"{skipped:,} queries of the baseline have no labelled decision here"
        )
        yield _withheld(f"{what}, and it does not hold with those counted as wrong.", skipped or None)


def late_labels(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.wrong_label_delay:
        yield _withheld(
            f"wrong labels come later than right ones, up to {Duration(given.wrong_label_delay)} after their"
            f" decision, so ε reads too low. Raise the label wait from {given.rules.label_wait}."
        )


def mixed_sampling(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    for arm in (given.candidate, given.baseline):
        if arm is not None and arm.mixed_sampling:
            yield _withheld(
                f"the spans of {arm.tag} were sampled at mixed rates, which biases ε."
                " Tap them before the sampler."
            )


def stale_labels(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.stale:
        yield _withheld(f"no new gold label has come for {given.rules.stale_after}.")


def _withheld(why: str, labels_needed: int | None = None) -> Finding:
    return Finding(NEED_MORE_DATA, f"ALLOW is withheld: {why}", labels_needed)
