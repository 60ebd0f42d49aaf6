"""A real Apache Kafka broker in KRaft mode, on loopback. `make kafka-jars` fetches it."""

import asyncio
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.servers import eventually, free_port

JARS = Path(os.environ.get("KAFKA_JARS", Path(__file__).parents[2] / ".kafka"))
USER, PASSWORD = "pickwatch", "test-only-password"


class Broker:
    """`hosts` is the plain listener. With a trustme CA, `secure_hosts` has TLS and SASL.

    `beside` is a running broker whose cluster this one joins.
    """

    def __init__(self, directory, ca=None, *, beside=None, settings=None):
        assert any(JARS.glob("kafka_2.13-*.jar")), "run `make kafka-jars` first"
        self._directory = Path(directory)
        self._directory.mkdir(parents=True, exist_ok=True)
        self._port, controller, secure = free_port(), free_port(), free_port()
        self.hosts, self.secure_hosts = f"127.0.0.1:{self._port}", f"127.0.0.1:{secure}"
        listeners = f"PLAINTEXT://{self.hosts}" + (f",SASL_SSL://{self.secure_hosts}" if ca else "")
        self.quorum = beside.quorum if beside else f"1@127.0.0.1:{controller}"
        settings = {
            "process.roles": "broker" if beside else "broker,controller",
            "node.id": self._port if beside else 1,
            "controller.quorum.voters": self.quorum,
            "controller.listener.names": "CONTROLLER",
            "listeners": listeners if beside else f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "log.dirs": self._directory / "data",
            "log.index.size.max.bytes": 2**20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 2,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **(self._security(ca) if ca else {}),
            **(settings or {}),
        }
        (self._directory / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        formatting = ["format", "--config", "server.properties", "--cluster-id", "cGlja3dhdGNoLXRlc3RzIQ"]
        if ca:
            formatting += ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        assert self._java("kafka.tools.StorageTool", *formatting).wait() == 0, self._log()

    def start(self):
        self.process = self._java("kafka.Kafka", "server.properties")
        eventually(self._answers, timeout=120)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, self._log()
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self._port)):
                return False
        return "Kafka Server started" in self._log(last=None)

    def _security(self, ca):
        ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self._directory / "key.pem")
        module, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
        users = f'user_{USER}="{PASSWORD}"'
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": _pkcs8(self._directory / "key.pem"),
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            f"{listener}.plain.sasl.jaas.config": f"{module}.plain.PlainLoginModule required {users};",
            f"{listener}.scram-sha-512.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
        }

    def _java(self, *arguments):
        command = [
            "java",
            "-Xmx1g",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            f"{JARS}/*:.",
            *arguments,
        ]
        with (self._directory / "log").open("w") as log:
            return subprocess.Popen(command, cwd=self._directory, stdout=log, stderr=log)

    def _log(self, last=3000):
        text = (self._directory / "log").read_text()
        return text[-last:] if last else text


def _pkcs8(path):
    """Java reads only this form of a key."""
    from cryptography.hazmat.primitives import serialization as forms

    pem = path.read_bytes()
    key = forms.load_pem_private_key(pem, None)
    key = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    path.write_bytes(key + pem[pem.index(b"-----BEGIN CERTIFICATE") :])
    return path


@contextmanager
def broker(directory, ca=None, **options):
    running = Broker(directory, ca, **options)
    try:
        running.start()
        yield running
    finally:
        running.stop()


def call(client, act):
    """Run `act(client)` inside one of pickwatch's asynchronous client contexts."""

    async def run():
        async with client as started:
            return await act(started)

    return asyncio.run(run())
