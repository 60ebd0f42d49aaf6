"""Seeded traffic for fault runs, a plain count of it, and a sender that retries as an exporter does."""

import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b

import msgspec
import urllib3
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.servers import eventually

ERROR_RATES = {"v1": 0.05, "v2": 0.05, "v3": 0.12}
SKILLS = [f"skill-{n}" for n in range(20)]
_PER_REQUEST = 250
_SPREAD = 40  # how many requests early or late a label or a repeat may be


class Traffic:
    """Events and spans, with labels that are inline, early, late, repeated, corrected or absent."""

    def __init__(self, decisions, seed):
        self._rng = random.Random(seed)
        self._now = time.time()
        self._slots = defaultdict(lambda: defaultdict(list))
        self._totals = defaultdict(Counter)
        self._units = defaultdict(dict)
        for number in range(decisions):
            self._add(number)
        self.requests = [
            _request(path, items) for _, slot in sorted(self._slots.items()) for path, items in slot.items()
        ]
        del self._slots

    def expected(self):
        """By tag, the status fields that a plain offline count gives."""
        fields = {}
        for tag, totals in self._totals.items():
            speakers = [wrong for *_, wrong in self._units[tag].values() if wrong is not None]
            fields[tag] = {**totals, "counted": len(speakers), "eps": sum(speakers) / len(speakers)}
        return fields

    def _add(self, number):
        rng, slot = self._rng, number // _PER_REQUEST
        tag = rng.choice(list(ERROR_RATES))
        target, other = rng.sample(SKILLS, 2)
        wrong = rng.random() < ERROR_RATES[tag]
        ts = self._now - 7200 - rng.random() * 7200
        fields = {"selector": "router", "tag": tag, "chosen": other if wrong else target}
        unit = rng.choice([{}, {}, {"conversation_id": f"c{number // 9}"}, {"query_id": f"q{number // 30}"}])
        labelling = rng.choice(["none", "inline", "apart", "apart", "corrected"])
        fields |= unit | ({"target": target} if labelling == "inline" else {})
        if rng.random() < 0.3:
            trace, root, child = rng.randbytes(16), rng.randbytes(8), rng.randbytes(8)
            event_id = f"{trace.hex()}:{child.hex()}"
            address = rng.choice(
                [{"trace_id": trace.hex()}, {"trace_id": trace.hex(), "span_id": root.hex()}]
            )
            self._put(slot, "/v1/traces", (trace, child, root, ts, fields))
            self._put(slot + rng.randrange(3), "/v1/traces", (trace, root, b"", ts - 1, {}))
        else:
            event_id = f"e{number}"
            address = {"event_id": event_id}
            self._put(slot, "/v1/events", msgspec.json.encode({**fields, **address, "ts": ts}))
        history = {"apart": [target], "corrected": [other, target]}.get(labelling, [])
        for age, said in enumerate(history, 1):
            label = msgspec.json.encode({**address, "target": said, "label_source": "gold", "ts": ts + age})
            self._put(slot + rng.randint(-_SPREAD, _SPREAD), "/v1/labels", label)

        is_labelled = labelling != "none"
        self._totals[tag].update(selections=1, labelled=is_labelled, wrong=is_labelled and wrong)
        # A query's first run stands for it, and a hash draws among a conversation's.
        run, is_traced, _ = event_id.partition(":")
        start = (ts if is_traced else ts - ts % 60) if "query_id" in unit else 0
        entry = start, blake2b(run.encode(), digest_size=8).digest(), wrong if is_labelled else None
        key = str(unit or event_id)
        self._units[tag][key] = min(entry, self._units[tag].get(key, entry))

    def _put(self, slot, path, item):
        self._slots[slot][path].append(item)
        if self._rng.random() < 0.1:
            self._slots[slot + self._rng.randrange(_SPREAD)][path].append(item)


def _request(path, items):
    if path != "/v1/traces":
        return path, b"\n".join(items), "application/x-ndjson"
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for trace, span_id, parent, ts, fields in items:
        span = spans.add(
            trace_id=trace, span_id=span_id, parent_span_id=parent, start_time_unix_nano=int(ts * 1e9)
        )
        for name, value in fields.items():
            span.attributes.add(key=f"pickwatch.{name}").value.string_value = value
    return path, request.SerializeToString(), "application/x-protobuf"


def send_through_faults(requests, targets, faults, seed):
    """Send each request until one of `targets()` acknowledges it, with the faults spread among them."""
    rng = random.Random(seed)

    def send(request):
        def acknowledged():
            status = rng.choice(ports).post(*request).status if (ports := targets()) else 503
            assert status in (200, 503)
            return status == 200

        eventually(acknowledged, timeout=300)

    with ThreadPoolExecutor(3) as pool:
        stretch = len(requests) / (len(faults) + 1)
        for number, fault in enumerate([*faults, None]):
            sending = [
                pool.submit(send, each)
                for each in requests[round(number * stretch) : round((number + 1) * stretch)]
            ]
            if fault:
                sending[rng.randrange(len(sending) // 2 + 1)].result()
                time.sleep(rng.random() * 0.02)  # so that it lands at any point of a request
                fault()
            for each in sending:
                each.result()


def counts_of(ports, expected):
    try:
        return {tag: {name: status[name] for name in expected[tag]} for tag, status in ports.series().items()}
    except urllib3.exceptions.HTTPError:
        return None
