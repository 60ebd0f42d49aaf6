"""Ranked documents, as retrievers and rerankers of every dialect report them."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import islice
from math import isfinite
from typing import Any, Final

from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.values import REDACTED, fields_of, is_cut_json, is_list, name_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import CONTENT_HASH, Role, SpanFact

Document = tuple[str | None, Any]  # its name and its score
_ID_KEYS: Final = ("id", "id_", "doc_id", "document_id", "node_id")
_CONTENT_KEYS: Final = ("content", "page_content", "pageContent", "text", "document")
_LIST_KEYS: Final = ("documents", "docs", "results", "nodes", "matches", "output")
# It ranks what the retriever beneath it returned.
_RERANKING_RETRIEVER: Final = "ContextualCompressionRetriever"


def document_name(document_id: Any, content: Any) -> str | None:
    if name := name_of(document_id):
        return name
    if not isinstance(content, str) or content in ("", REDACTED):
        return None
    return CONTENT_HASH + blake2b(content.encode(errors="replace"), digest_size=8).hexdigest()


def document_in(entry: Any) -> Document:
    fields = fields_of(entry)
    if not fields:
        return document_name(None, entry), None
    named = fields_of(fields.get("node") or fields.get("kwargs")) or fields
    document_id = next((named[key] for key in _ID_KEYS if named.get(key) is not None), None)
    content = None if document_id else next(filter(None, map(named.get, _CONTENT_KEYS)), None)
    return document_name(document_id, content), fields.get("score")


def retriever_role(span: View) -> Role:
    return "rerank" if span.name == _RERANKING_RETRIEVER else "retrieval"


def record_retrieval(span: View, fact: SpanFact, listing: Any, options: Options) -> list[SpanFact]:
    fact.role = retriever_role(span)
    return record_listed(fact, listing, options)


def record_listed(fact: SpanFact, listing: Any, options: Options) -> list[SpanFact]:
    """From a list of documents, or an object that holds one, as values or as JSON text."""
    entries = parsed(listing)
    if fields := fields_of(entries):
        entries = next(filter(is_list, map(fields.get, _LIST_KEYS)), None)
    if is_list(entries):
        fact.returned = len(entries)
        return record_ranking(fact, map(document_in, entries), options)
    fact.gap = "output_truncated" if is_cut_json(listing) else "documents_hidden"
    return [fact]


def record_ranking(fact: SpanFact, ranking: Iterable[Document], options: Options) -> list[SpanFact]:
    """The first document is the pick. The runner-up gives its margin, and the rest are read on request."""
    rest = iter(ranking)
    top = next(rest, None)
    if top is None:
        fact.gap = "no_documents"
    elif top[0] is None:
        fact.gap = "documents_unnamed"
    else:
        fact.picks = (top[0],)
        fact.scores = _scores([top, *(rest if options.scores else islice(rest, 1))])
        if fact.pool_size is None:
            fact.gap = "corpus_size_unknown" if fact.role == "retrieval" else "pool_hidden"
    return [fact]


def _scores(ranking: list[Document]) -> dict[str, float] | None:
    """Scores on which higher is better, so distances are negated. None if they do not explain the order."""
    scores: dict[str, float] = {}
    for name, score in ranking:
        if name is None or not is_number(score):
            return None
        scores.setdefault(name, float(score))
    values = list(scores.values())
    if values == sorted(values, reverse=True):
        return scores
    return {name: -score for name, score in scores.items()} if values == sorted(values) else None


def is_number(value: Any) -> bool:
    return isfinite(value) if type(value) is float else type(value) is int and abs(value) < 2**63
