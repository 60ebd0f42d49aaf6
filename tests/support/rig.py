"""The engine on a clock that only the test moves."""

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.config import Rules
from pickwatch.monitor.engine import Engine
from support.traffic import Agent, otlp

START = 1_800_000_000.0
MINUTE, HOUR, DAY = 60, 3_600, 86_400


class Rig:
    def __init__(self, directory=None, *, now=START, conventions=None, gathers=False, **rules):
        self.now = now
        self.engine = Engine(Rules(**rules), directory, index_responses=True, gathers=gathers)
        self.reader = SpanReader(conventions or Conventions())

    def agent(self, version="v1", **options):
        return Agent(version, clock=lambda: self.now, **options)

    def send(self, decisions=(), labels=()):
        return self.engine.ingest([Batch(decisions=decisions, labels=labels)], self.now)[0]

    def label(self, *labels):
        return self.send(labels=labels)

    def spans(self, spans):
        return self.engine.ingest([Batch(self.reader.read_traces(otlp(spans)))], self.now)[0]

    def wait(self, seconds):
        self.now += seconds
        while self.engine.maintain(self.now):
            pass

    def status(self, tag, selector=None, baseline=None):
        return self.engine.read_model.verdict(tag, selector, baseline, self.now)

    def snapshot(self):
        self.engine.catch_up(self.now)
        return self.engine.read_model.snapshot(self.now)

    def promote(self, tag):
        self.engine.promote(self.engine.read_model.promotion(tag, None, self.now), self.now)

    def reset(self, tag, selector=None):
        self.engine.reset(self.engine.read_model.to_reset(tag, selector, self.now), self.now)

    def unjoined(self):
        """The labels that have no decision, by state."""
        return {
            state: n
            for state, n in self.snapshot().labels.items()
            if n and state not in ("joined", "replaced")
        }
