"""Flagger's webhooks, which read nothing of an answer but its status."""

from http import HTTPStatus

import msgspec
from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Name
from pickwatch.monitor.live import LiveMonitor

# The verdict on which each type of hook succeeds. On NEED MORE DATA both fail, and the canary waits.
HOOKS = {"confirm-promotion": Verdict.ALLOW, "rollback": Verdict.BLOCK}


class _Metadata(Struct, forbid_unknown_fields=True):
    tag: Name
    selector: Name | None = None
    baseline: Name | None = None


class _Call(Struct):
    metadata: _Metadata


def answer(monitor: LiveMonitor, succeeds_on: Verdict, body: bytes) -> tuple[HTTPStatus, str]:
    """The status, and a message that Flagger shows when the hook fails."""
    try:
        asked = msgspec.json.decode(body, type=_Call).metadata
    except (ValueError, RecursionError) as error:
        raise BadInputError(
            f"the hook's metadata takes `tag`, and optionally `selector` and `baseline`: {error}"
        ) from None
    status = monitor.verdict(asked.tag, selector=asked.selector, baseline=asked.baseline)
    # Flagger would retry a 5xx or a 429, and lose the message.
    code = HTTPStatus.OK if status.decision is succeeds_on else HTTPStatus.CONFLICT
    return code, f"{status.decision}: {status.reason}"
