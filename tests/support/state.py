"""Fixtures of state, and the targets that are built from them."""

from pickwatch.workbench.records import typed
from pickwatch.workbench.targets.build import Pricing, targets_of
from pickwatch.workbench.targets.fixtures import Fixture

FULL = 0.8


def group(name, adds=None, tokens=100, **fields):
    """A group that adds this much quality, or that no ablation measured."""
    without = {} if adds is None else {"without": {"quality": FULL - adds}}
    return {"id": name, "kind": name, "tokens": tokens} | without | fields


def fixture(*groups, name="f", **fields):
    return {"schema": "fixture/v1", "id": name, "full": {"quality": FULL}, "groups": groups} | fields


def built(*fixtures, **pricing):
    return [row for each in fixtures for row in targets_of(typed(each, Fixture), Pricing(**pricing))]
