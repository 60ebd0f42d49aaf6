"""From fixtures to targets, by rule and by arithmetic on their scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import get_args

from pickwatch.events.errors import BadInputError
from pickwatch.workbench.targets.fixtures import Fixture, Group, Kept, Profile, Run, Scores
from pickwatch.workbench.targets.invariants import SHOWN, Visibility, invariant_of, is_forbidden, is_required
from pickwatch.workbench.targets.rows import Pair, Target

_PROFILE_ORDER: tuple[Profile, ...] = get_args(Profile)
# Finer than any score, and coarse enough that rounding errors never break a tie.
_DIGITS = 9


@dataclass(frozen=True, kw_only=True)
class Pricing:
    token_price: float = 0.0001
    """The quality that one token must buy. By default, 1,000 tokens must buy a tenth of the scale."""
    safety_weight: float = 1.0
    """What a change in safety counts for, against the same change in quality."""
    margin: float = 0.05
    """The least difference in utility that counts as clear."""

    def __post_init__(self) -> None:
        if not (0 <= self.token_price <= 1 and 0 <= self.safety_weight <= 1e6 and self.margin > 0):
            raise BadInputError(
                "--token-price must be from 0 to 1, --safety-weight from 0 to 1e6, and --margin above 0"
            )

    def utility(self, quality: float, safety: float | None, tokens: int) -> float:
        return round(quality + self.safety_weight * (safety or 0) - self.token_price * tokens, _DIGITS)


def targets_of(fixture: Fixture, pricing: Pricing) -> list[Target]:
    # A profile with no safety score must not lose to the others for lack of one.
    has_safety = all(scores.safety is not None for scores in fixture.profiles.values())
    profiles = {name: fixture.profiles[name] for name in _PROFILE_ORDER if name in fixture.profiles}
    costs = {name: scores.tokens for name, scores in profiles.items()}
    utilities = {
        name: pricing.utility(scores.quality, scores.safety if has_safety else None, scores.tokens)
        for name, scores in profiles.items()
    }
    # `min` keeps the first of equals, which is the profile order. One profile alone is no comparison.
    best = min(profiles, key=lambda name: (-utilities[name], costs[name])) if len(profiles) > 1 else None

    measured, allowed = fixture.measured(), fixture.allowed
    runs = tuple(Run(each.quality, each.safety, kept=tuple(sorted(kept))) for kept, each in measured.items())

    def target(group: Group) -> Target:
        without = group.without or (measured.get(allowed - {group.id}) if group.id in allowed else None)
        quality, safety = _deltas(measured.get(allowed), without)
        utility = None if quality is None else pricing.utility(quality, safety, group.tokens)
        benefit = _benefit(group, measured, pricing)
        average = None if benefit is None else pricing.utility(benefit, None, group.tokens)
        invariant, forbidden = invariant_of(group.flags), is_forbidden(group.flags)
        visibility, why = (
            (invariant.visibility, invariant.reason) if invariant else _by_worth(average, benefit)
        )
        with_heuristic = _disagrees(visibility, group, fixture.heuristic)
        with_v0 = _disagrees(visibility, group, fixture.selector_v0)
        is_clear = invariant is not None or abs(average or 0) >= pricing.margin
        return Target(
            fixture_id=fixture.id,
            family=fixture.family or fixture.id,
            group_id=group.id,
            kind=group.kind,
            features=group.features,
            flags=group.flags,
            budget=fixture.budget,
            token_price=pricing.token_price,
            target_granularity=group.granularity,
            is_hard_invariant=invariant is not None,
            required_by_rule=is_required(group.flags),
            forbidden_by_rule=forbidden,
            hard_invariant_reason=invariant.reason if invariant else None,
            best_profile=best,
            profile_utilities=utilities,
            profile_token_costs=costs,
            marginal_quality_delta=quality,
            marginal_token_delta=group.tokens,
            marginal_safety_delta=safety,
            marginal_utility=utility,
            value_per_token=utility / group.tokens if utility is not None and group.tokens else None,
            visibility_target=visibility,
            visibility_target_reason=why,
            model_visible_allowed=not forbidden,
            receipt_visible_allowed=visibility != "safety_label_only",
            raw_content_allowed_model_visible=not forbidden,
            heuristic_keeps=None if fixture.heuristic is None else group.id in fixture.heuristic,
            target_disagrees_with_heuristic=with_heuristic,
            target_disagrees_with_selector_v0=with_v0,
            high_information_example=is_clear and bool(with_heuristic or with_v0),
            average_utility=average,
            safety_weight=pricing.safety_weight,
            runs=runs if group is fixture.groups[0] else (),
        )

    return list(map(target, fixture.groups))


def pairs_of(targets: Sequence[Target], pricing: Pricing) -> Iterator[Pair]:
    ranked = sorted(targets, key=lambda target: -(target.worth or 0))
    for better, worse in combinations(ranked, 2):
        margin = margin_between(better, worse)
        if margin is not None and margin >= pricing.margin:
            yield Pair(
                fixture_id=better.fixture_id,
                preferred=better.group_id,
                other=worse.group_id,
                utility_margin=margin,
                target_granularity=better.target_granularity,
            )


def margin_between(one: Target, other: Target) -> float | None:
    """How much more the first is worth, if both were measured alike and a selector may choose either."""
    if one.worth is None or other.worth is None:
        return None
    is_alike = one.fixture_id == other.fixture_id and one.target_granularity == other.target_granularity
    if not is_alike or one.is_hard_invariant or other.is_hard_invariant:
        return None
    return round(one.worth - other.worth, _DIGITS)


def _deltas(full: Scores | None, without: Scores | None) -> tuple[float | None, float | None]:
    """What the group adds to quality and to safety."""
    if full is None or without is None:
        return None, None
    safety = None if full.safety is None or without.safety is None else full.safety - without.safety
    return round(full.quality - without.quality, _DIGITS), safety and round(safety, _DIGITS)


def _benefit(group: Group, measured: Mapping[Kept, Scores], pricing: Pricing) -> float | None:
    """What the group adds before its tokens are paid for, averaged over the sets to which it was added."""
    gains = []
    for kept, scores in measured.items():
        quality, safety = _deltas(scores, measured.get(kept - {group.id}) if group.id in kept else None)
        if quality is not None:
            gains.append(pricing.utility(quality, safety, 0))
    return fmean(gains) if gains else None


def _by_worth(utility: float | None, benefit: float | None) -> tuple[Visibility, str]:
    if utility is None or benefit is None:
        return "unknown", "no ablation measured it"
    if utility > 0:
        return SHOWN, "it is worth its tokens"
    if benefit > 0:
        return "receipt_only", "it helps by less than its tokens cost"
    return "drop", "it does not help"


def _disagrees(visibility: Visibility, group: Group, kept: frozenset[str] | None) -> bool | None:
    return None if kept is None or visibility == "unknown" else (visibility == SHOWN) != (group.id in kept)
