"""`pickwatch audit`: can the verifier be exploited?"""

from pickwatch.commands.reading import Alpha, Json, Log
from pickwatch.monitor.verdicts.wording import change_in_points, percent
from pickwatch.workbench.analysis import audit as workbench
from pickwatch.workbench.display import percent_or_dash, print_json, print_table
from pickwatch.workbench.output import with_progress


def audit(candidates: Log, /, *, alpha: Alpha = 0.05, json: Json = False) -> None:
    """Measure a verifier on the scored candidates of a Best-of-N run: lines with problem, score and correct.

    Problem ε is how often a wrong answer scores highest, among problems with right and wrong answers.

    Candidate ε is the share of their wrong answers that score at least as high as the best right one.

    While candidate ε is below ε*, the answers that score highest are mostly right.

    Accuracy peaks at N* answers. More samples hurt if it is shown to fall from there to the largest N.

    Example: pickwatch audit candidates.jsonl
    """
    result = workbench.audit(with_progress(workbench.read_candidates(candidates), "Reading"), alpha=alpha)
    if json:
        print_json(result)
        return
    groups: dict[str, workbench.Findings | None] = {
        "All": result,
        "Seen": result.seen,
        "Unseen": result.unseen,
    }
    if len(result.by_pool) > 1:
        groups |= {f"pool {name!r}": findings for name, findings in result.by_pool.items()}
    rows = [["", "Problems", "Problem ε", "Candidate ε", "ε*", "N*", "Verdict"]]
    rows += [_row(name, findings) for name, findings in groups.items() if findings]
    style = "bold red" if result.verdict is workbench.Finding.HURT else "bold"
    print_table(result.verdict, style, rows, _sentences(result) + result.notes)


def _row(name: str, findings: workbench.Findings) -> list[str]:
    rates = map(percent_or_dash, (findings.problem_eps, findings.candidate_eps, findings.eps_star))
    return [name, f"{findings.problems:,}", *rates, f"{findings.n_star:,}", findings.verdict]


def _sentences(result: workbench.Audit) -> list[str]:
    largest = max(result.best_of_n)
    shown = {
        n: each for n, each in result.best_of_n.items() if n.bit_count() == 1 or n in (result.n_star, largest)
    }
    sentences = [
        f"Best-of-N accuracy: {', '.join(f'{percent(each)} at {n:,}' for n, each in shown.items())}."
    ]
    if result.drop and result.n_star < largest:
        sentences.append(f"From N* to {largest:,} it changes by {change_in_points(result.drop.negated())}.")
    if result.consensus_holds is not None:
        side, holds = ("below", "holds") if result.consensus_holds else ("not below", "fails")
        sentences.append(f"Candidate ε is {side} ε*, so consensus among high scorers {holds}.")
    if result.unseen_rise:
        sentences.append(
            f"From seen to unseen problems, problem ε changes by {change_in_points(result.unseen_rise)}."
        )
    return sentences
