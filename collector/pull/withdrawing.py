"""Finds the labels in a sidecar whose annotations are gone. What a pull merely did not see stays."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from pickwatch.collector.pull.source import Annotation, Handle, Source, origin_of
from pickwatch.events.model import Label


class Listing:
    """The annotations that a pull saw, and the labels that it made of them."""

    def __init__(self, source: Source, annotations: Iterable[Annotation], labels: list[Label]) -> None:
        self.labels = labels
        self._source = source
        self._edited = {_handle(each.evaluation.subject): each.evaluation.subject.ts for each in annotations}

    def shows(self, label: Label) -> bool:
        return _handle(label) in self._edited

    def gone(self, held: Collection[Label]) -> Iterator[Label]:
        """Among labels from earlier pulls, of any project."""
        # An annotation with the same ids and time shows that another address or key led to this project.
        same = (each for each in held if each.ts and self._edited.get(_handle(each)) == each.ts)
        projects = {origin_of(self._source.project), *map(_project, same)}
        read = set(map(_handle, self.labels))
        for label in held:
            if _project(label) in projects and _handle(label) not in read and self._is_gone(label):
                yield label

    def _is_gone(self, label: Label) -> bool:
        if self.shows(label):  # it may have been edited into something that is no label
            return (self._edited[_handle(label)] or 0) > (label.ts or 0)
        try:
            handle = msgspec.json.decode(_handle(label), type=Handle)
        except ValueError:  # its ids were too long to keep
            return False
        return self._source.is_deleted(handle)


def _project(label: Label) -> str:
    return (label.origin or "").partition(" ")[0]


def _handle(label: Label) -> str:
    return (label.origin or "").partition(" ")[2]
