"""The keys under which a group of like decisions is counted. They are made once for the whole group."""

from typing import Any

from pickwatch.monitor.counts import keys


def of_forced() -> list[keys.Key]:
    return [keys.Selections(), keys.Total("forced")]


def of_deferred(pool_size: int | None) -> list[keys.Key]:
    return [keys.Selections(), keys.Total("deferred"), keys.ByPoolSize(pool_name(pool_size), "all", None)]


def of_decision(
    pool_size: int | None,
    margin: int | None,
    threshold: int | None,
    violates: bool,
    awaits_gold: bool,
    begins_run: bool,
    gold: keys.Delay | None = None,
    routed_ok: bool | None = None,
    feedback_wrong: bool | None = None,
    is_judged: bool = False,
    judge: str | None = None,
) -> list[keys.Key]:
    wrong = None if gold is None else gold.wrong
    totals = {
        "violations": violates,
        "wrong" if wrong else "right": gold is not None,
        "feedback_wrong" if feedback_wrong else "feedback_right": feedback_wrong is not None,
        "routed_ok" if routed_ok else "routed_failed": routed_ok is not None,
        "wrong_pick_ok" if routed_ok else "wrong_pick_failed": routed_ok is not None and wrong,
    }
    found: list[keys.Key] = [
        keys.Selections(),
        keys.ByPoolSize(pool_name(pool_size), "all", wrong, routed_ok),
    ]
    found += [gold] if gold else [keys.Unlabelled()] * awaits_gold
    found += [keys.Runs(True)] * begins_run
    found += [keys.Total(what) for what, applies in totals.items() if applies]
    found += [keys.Total("judged", judge)] * is_judged
    found += [] if margin is None else [keys.Margin(margin)]
    return found if threshold is None else [*found, keys.Sampled(threshold)]


def of_counted(
    key: keys.Counted,
    pool_size: int | None,
    routed_ok: bool | None,
    margin: int | None,
    run_length: int,
    turn: bool | None,
) -> list[keys.Key]:
    if not run_length:
        return [key]
    traits = [("margin", margin), ("outcome", routed_ok), ("turn", turn), ("length", rounded(run_length))]
    found = [key, *_traits(key, traits)]
    if key.wrong is not None:
        found.append(keys.ByPoolSize(pool_name(pool_size), "counted", key.wrong, routed_ok, key.standing))
    return found


def of_whole_run(key: keys.Counted, routed_ok: bool | None, length: int, turn: bool | None) -> list[keys.Key]:
    return [key, *_traits(key, [("outcome", routed_ok), ("turn", turn), ("length", length)])]


def _traits(key: keys.Counted, traits: list[tuple[Any, int | None]]) -> list[keys.Key]:
    labelled = key.wrong is not None
    return [
        keys.Trait(kind, int(value), labelled, key.standing) for kind, value in traits if value is not None
    ]


def of_run_signs(
    length: int,
    repeats: int,
    failed: bool,
    tool_error: bool,
    is_cleared: bool,
    is_stated: bool,
    stop_wrong: bool | None,
    routed_ok: bool | None,
) -> list[keys.Key]:
    signs: list[tuple[Any, int | None]] = [
        ("length", length),
        ("outcome", routed_ok),
        ("pickless_outcome", None if length else routed_ok),
        ("stop", stop_wrong),
        ("failed", failed or None),
        ("tool_error", tool_error or None),
        ("stated", length if is_stated else None),
        ("repeats", repeats or None),
        ("loop", None if is_cleared else repeats or None),  # gold can show that the repeats were needed
    ]
    return [keys.RunSign(kind, int(value)) for kind, value in signs if value is not None]


def rounded(length: int) -> int:
    """To its three highest bits, so that long runs need few keys."""
    spare = max(length.bit_length() - 3, 0)
    return length >> spare << spare


def pool_name(size: int | None) -> str:
    return keys.UNNAMED if size is None else str(size)
