"""Fits the selector: a ridge regression of each optional group's measured benefit on its terms."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from pickwatch.events.errors import BadInputError
from pickwatch.workbench.targets.rows import Target
from pickwatch.workbench.targets.selector import Model, Scale, StateSelector, terms_of

# A value seen fewer times than this is a name rather than a pattern.
_LEAST_SEEN = 3
# Each weight starts as if one example had shown it to be 0.
_RIDGE = 1.0


def fit(targets: Iterable[Target]) -> StateSelector:
    from scipy.sparse import csr_array  # here, since it would double the start-up of `build` and `validate`
    from scipy.sparse.linalg import lsqr

    rows = [row for row in targets if row.worth is not None and not row.is_hard_invariant]
    if not rows:
        raise BadInputError("no optional group outside the held-out fixtures has an ablation to learn from")
    price = rows[0].token_price
    benefits = [(row.worth or 0.0) + price * row.marginal_token_delta for row in rows]
    mean, scales = fmean(benefits), _scales(rows)
    cells = [
        (position, term, amount)
        for position, row in enumerate(rows)
        for term, amount in terms_of(row.kind, row.features, scales)
    ]
    seen = Counter(term for _, term, _ in cells)
    columns = {term: at for at, term in enumerate(term for term in seen if seen[term] >= _LEAST_SEEN)}
    weights = []
    if columns:
        down, across, amounts = zip(
            *((position, columns[term], amount) for position, term, amount in cells if term in columns),
            strict=True,
        )
        design = csr_array((amounts, (down, across)), shape=(len(rows), len(columns)))
        solution = lsqr(design, np.subtract(benefits, mean), damp=_RIDGE)[0]
        weights = list(zip(columns, solution.round(6).tolist(), strict=True))
    return StateSelector(Model(token_price=price, mean=mean, scales=scales, weights=weights))


def _scales(rows: list[Target]) -> dict[str, Scale]:
    numbers = defaultdict(list)
    for row in rows:
        for name, value in row.features.items():
            if isinstance(value, float):
                numbers[name].append(value)
    return {name: Scale(min(values), max(values)) for name, values in numbers.items()}
