"""`pickwatch budget`: how many candidates, and how large a library."""

from cyclopts import App

from pickwatch.commands.reading import Alpha, Json, Log, OnlySelector
from pickwatch.monitor.verdicts.wording import percent, rate_in_percent
from pickwatch.workbench.analysis.budget import candidate_budget, library_budget
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.logs import read_log

budget = App(name="budget", help_epilogue="Example: pickwatch budget library decisions.jsonl --target 0.8")


@budget.command
def candidates(*, p: float, dprime: float, eps: float, json: Json = False) -> None:
    """Find the N at which Best-of-N accuracy peaks, under a Gaussian model of a verifier's scores.

    Example: pickwatch budget candidates --p 0.1 --dprime 2 --eps 0.01

    Args:
        p: The share of candidates that are right.
        dprime: How far right answers score above wrong ones, in standard deviations.
        eps: The share of wrong answers that outrank all others.
    """
    result = candidate_budget(p, dprime, eps)
    if json:
        print_json(result)
        return
    rows = [("N", "Accuracy"), *((f"{n:,}", percent(each)) for n, each in result.best_of_n.items())]
    headline = f"N* is {result.n_star:,}" if result.n_star else "More candidates do not hurt"
    print_table(
        headline, "bold", rows, ["This is a model. `pickwatch audit` measures the curve on a real run."]
    )


@budget.command
def library(
    log: Log,
    /,
    *,
    target: float,
    a_forced: float | None = None,
    a_wrong: float | None = None,
    alpha: Alpha = 0.05,
    selector: OnlySelector = None,
    json: Json = False,
) -> None:
    """Find the largest library that keeps routed accuracy on target, up to twice the largest in the log.

    Example: pickwatch budget library decisions.jsonl --target 0.8

    Args:
        target: The routed accuracy to keep.
        a_forced: Accuracy after a right pick. The default is measured from the log.
        a_wrong: Accuracy after a wrong pick. The default is measured from the log.
    """
    decisions = read_log(log, selector=selector)
    result = library_budget(decisions, target, a_forced=a_forced, a_wrong=a_wrong, alpha=alpha)
    if json:
        print_json(result)
        return
    rows = [("Pool", "Fitted ε", "Routed accuracy")] + [
        (f"{size:,}", rate_in_percent(eps), percent(result.routed_accuracy(eps.estimate)))
        for size, eps in result.eps_by_pool_size.items()
    ]
    sentences = [
        f"Accuracy is {percent(result.a_forced)} after a right pick and {percent(result.a_wrong)} otherwise."
    ]
    if result.max_pool_size is None:
        headline = f"No size near those measured reaches {percent(target)}"
    else:
        headline = f"Up to {result.max_pool_size:,} candidates keep routed accuracy at {percent(target)}"
        safe = f"{result.safe_pool_size:,}" if result.safe_pool_size else "none"
        sentences.append(f"At the worse end of the interval on ε, {safe} do.")
    if result.capped:
        sentences.append("That is twice the largest pool measured, and the fit is not trusted further.")
    print_table(headline, "bold", rows, sentences + result.notes)
