"""A real OpenTelemetry Collector on the shipped configs. `make test-collector` builds it."""

import os
from contextlib import contextmanager

import pytest

from support.deployment import DEPLOY, ROOT, running, send_demo_spans
from support.kafka import broker
from support.servers import eventually, free_port, http, sidecar_process

pytestmark = pytest.mark.peers
QUERIES = 1500
TOKEN = "a-token-for-the-collector"


@contextmanager
def collector(overlay, backend, *flags, **env):
    address = f"127.0.0.1:{free_port()}"
    env |= {
        "COLLECTOR_HTTP": address,
        "COLLECTOR_GRPC": "127.0.0.1:0",
        "BACKEND_URL": f"http://{backend.http}",
    }
    configs = [f"--config={DEPLOY / 'collector' / name}" for name in ("sampling.yaml", overlay)]
    no_telemetry = "--set=service.telemetry.metrics.level=none"
    with running(ROOT / "build/peers/otelcol/otelcol", *configs, *flags, no_telemetry, env=os.environ | env):
        eventually(lambda: http.request("GET", f"http://{address}/").status)
        yield address


def labelled(sidecar):
    return [status["labelled"] for status in sidecar.series().values()]


def check_that_a_tenth_arrived(backend):
    eventually(lambda: sum(labelled(backend)) > 0.07 * 2 * QUERIES)
    assert sum(labelled(backend)) < 0.15 * 2 * QUERIES


def check_that_all_arrived(tapped):
    eventually(lambda: labelled(tapped) == [QUERIES] * 2, timeout=90)
    assert [status["selections"] for status in tapped.series().values()] == [QUERIES] * 2
    eventually(lambda: tapped.series()["v3-lookalikes"]["decision"] == "BLOCK")


def test_over_otlp(sidecar):
    with sidecar_process("--state", "memory", env={"PICKWATCH_TOKEN": TOKEN}) as tapped:
        env = {"PICKWATCH_URL": f"http://{tapped.http}", "PICKWATCH_TOKEN": TOKEN}
        with collector("to-otlp.yaml", sidecar, **env) as address:
            send_demo_spans(address, QUERIES)
            check_that_a_tenth_arrived(sidecar)
        check_that_all_arrived(tapped)


@pytest.mark.parametrize("codec", ["zstd", "snappy", "x-snappy-framed", "zlib", "deflate", "lz4"])
def test_each_codec_that_it_offers(sidecar, start_sidecar, codec):
    tapped = start_sidecar()
    env = {"PICKWATCH_URL": f"http://{tapped.http}", "PICKWATCH_TOKEN": TOKEN}
    flag = f"--set=exporters.otlp_http/pickwatch.compression={codec}"
    with collector("to-otlp.yaml", sidecar, flag, **env) as address:
        send_demo_spans(address, QUERIES)
        check_that_all_arrived(tapped)


def test_over_kafka(sidecar, tmp_path):
    with broker(tmp_path) as kafka:
        with collector("to-kafka.yaml", sidecar, KAFKA_BROKER=kafka.hosts) as address:
            send_demo_spans(address, QUERIES)
            check_that_a_tenth_arrived(sidecar)
        flags = ["--state", tmp_path / "state", "--kafka", kafka.hosts, "--kafka-otlp-topic", "otlp_spans"]
        with sidecar_process(*flags) as tapped:
            check_that_all_arrived(tapped)
            eventually(lambda: tapped.sample("pickwatch_kafka_lag_records") == 0)
