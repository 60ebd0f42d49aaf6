"""The stage keyed by a model's response id, for evaluations that name nothing else."""

from typing import Final

from msgspec.structs import replace

from pickwatch.events.model import Label
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.outcome import UnjoinedLabel
from pickwatch.monitor.pipeline.records import ResponseRecord, ResponseUpdate

_MAX_WAITING: Final = 100


def update_response(record: ResponseRecord, update: ResponseUpdate, context: Context) -> list[Label]:
    """Return the labels that can now be sent on to their trace, and keep the rest waiting."""
    record.span = record.span or update.span
    for label in update.labels:
        if len(record.labels) >= _MAX_WAITING:
            context.receipt.refuse("labels", f"more than {_MAX_WAITING} evaluations await one response")
        elif label not in record.labels:
            record.labels.append(label)
            record.unjoined += context.revise_unjoined([], [UnjoinedLabel("waiting", context.now)])
    if record.span is None:
        return []
    trace_id, span_id = record.span
    ready = [replace(label, trace_id=trace_id, span_id=span_id) for label in record.labels]
    record.labels, record.unjoined = [], context.revise_unjoined(record.unjoined, [])
    return ready
