"""Pulls, for use from Python."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from warnings import warn

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.pull import langfuse_spans, phoenix_spans
from pickwatch.collector.pull.langfuse import ApiVersion, Langfuse
from pickwatch.collector.pull.phoenix import Phoenix
from pickwatch.collector.pull.pulling import Puller, event_ids_of, reading_of, renamed
from pickwatch.collector.pull.source import Moment, Period, PulledSpan, Source, seconds_of
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.monitor.traces.buffer import decisions_in


def pull_langfuse(
    *,
    since: Moment = None,
    until: Moment = None,
    tag: str | None = None,
    pool_size: int | None = None,
    types: Sequence[str] = (),
    environment: str | None = None,
    api: ApiVersion = "v2",
    host: str | None = None,
    public_key: str | None = None,
    secret_key: str | None = None,
    conventions: Conventions | None = None,
) -> tuple[list[Decision], int]:
    """The decisions in a period, with their scores as labels, and how many observations were scanned."""
    source = Langfuse(host, public_key, secret_key, api, types, environment)
    return _pull(source, since, until, adjusted(conventions, tag, pool_size))


def pull_phoenix(
    project: str = "default",
    *,
    since: Moment = None,
    until: Moment = None,
    tag: str | None = None,
    pool_size: int | None = None,
    span_kinds: Sequence[str] = (),
    service: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    conventions: Conventions | None = None,
) -> tuple[list[Decision], int]:
    """The decisions in a period, with their annotations as labels, and how many spans were scanned."""
    source = Phoenix(project, base_url, api_key, span_kinds, service)
    return _pull(source, since, until, adjusted(conventions, tag, pool_size))


def from_langfuse_observation(
    observation: Mapping[str, Any],
    *,
    tag: str | None = None,
    pool_size: int | None = None,
    conventions: Conventions | None = None,
) -> Decision | None:
    """The decision that one observation shows on its own. A model's call and the tool's run each show it."""
    return _alone(langfuse_spans.span_from(observation), adjusted(conventions, tag, pool_size))


def from_phoenix_span(
    span: Mapping[str, Any],
    *,
    tag: str | None = None,
    pool_size: int | None = None,
    service: str | None = None,
    conventions: Conventions | None = None,
) -> Decision | None:
    """The decision that one span shows on its own. A model's call and the tool's run each show it."""
    return _alone(phoenix_spans.span_from(span, service), adjusted(conventions, tag, pool_size))


def adjusted(conventions: Conventions | None, tag: str | None, pool_size: int | None) -> Conventions:
    """With a tag, and with the number of tools for spans that do not list them."""
    conventions = conventions or Conventions()
    sizes = {} if pool_size is None else {"tool": pool_size}
    return replace(conventions, tag=tag or conventions.tag, pool_sizes=conventions.pool_sizes | sizes)


def period_of(since: Moment, until: Moment) -> Period:
    now = time.time()
    return Period(seconds_of(since, now), seconds_of(until, now))


def _pull(
    source: Source, since: Moment, until: Moment, conventions: Conventions
) -> tuple[list[Decision], int]:
    puller = Puller(source, conventions)
    decisions = puller.decisions(period_of(since, until))
    if problems := puller.progress.problems:
        warn(f"{len(problems)} records were left out, the first being {problems[0]}", stacklevel=3)
    return decisions, puller.progress.scanned


def _alone(span: PulledSpan | None, conventions: Conventions) -> Decision | None:
    spans = [span] if span else []
    reading = reading_of(spans, Recogniser(conventions, scores=True))
    if reading.refusals:
        raise BadInputError(reading.refusals[0])
    return next(iter(renamed(decisions_in([reading]), event_ids_of(spans))), None)
