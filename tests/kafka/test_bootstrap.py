"""Addresses of which only some brokers answer."""

import socket
from contextlib import ExitStack, closing

import pytest

from hoped.commands.send import send
from hoped.errors import UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import OutageError
from hoped.kafka.reader import OutputReader
from hoped.kafka.sink import KafkaSink
from hoped.kafka.source import KafkaSource
from hoped.model.records import EMBEDDINGS, Message
from hoped.model.retry import Retry
from hoped.settings import Settings
from tests.support.broker import free_port, unique_name
from tests.support.waiting import wait_for


@pytest.fixture
def frozen():
    """As for a frozen broker, the system accepts connections on these, and nothing answers."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        yield [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def test_every_client_finds_the_one_broker_that_answers(broker, frozen, tmp_path):
    address, settings = KafkaAddress((*frozen, f"127.0.0.1:{free_port()}", broker.address), unique_name()), Settings()
    (path := tmp_path / "edges.csv").write_text("a,b\n")
    assert send(path, address, settings, None) == 1
    with closing(KafkaSource(address, settings)) as source:
        source.open(None)
        assert wait_for(lambda: source.poll(1).events).source.to_pylist() == ["a"]
    with closing(KafkaSink(address, settings.kafka)) as sink, closing(OutputReader(address, settings.kafka)) as reader:
        sink.open(None)
        Retry("claiming")(sink.claim)
        sink.write(messages := [Message(EMBEDDINGS, "a", b"1")])
        assert wait_for(lambda: reader.poll(1)) == messages


def test_send_does_not_wait_for_brokers_that_never_answered(frozen, tmp_path):
    (path := tmp_path / "edges.csv").write_text("a,b\n")
    settings = Settings(kafka={"options": {"bootstrap_timeout_ms": 500}})
    with pytest.raises(UnavailableError, match="cannot reach") as raised:
        send(path, KafkaAddress(tuple(frozen), "edges"), settings, None)
    assert not isinstance(raised.value, OutageError)
