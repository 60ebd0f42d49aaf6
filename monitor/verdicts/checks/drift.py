"""Did ε rise within the tag?"""

from collections.abc import Iterator

from pickwatch.monitor.verdicts.checks import BLOCK, Finding
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.wording import (
    moment,
    percent,
)


def drift(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if (rise := given.drift) is not None:
        before, now = percent(rise.eps_before), percent(rise.eps_recent)
        blocks = rise.eps_recent - rise.eps_before > given.rules.delta
        yield Finding(
            BLOCK if blocks else None, f"ε drifted from {before} to {now} at about {moment(rise.since)}."
        )
