import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from hoped.errors import UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.reader import OutputReader
from hoped.kafka.sink import KafkaSink
from hoped.model.records import EMBEDDINGS, REFRESHES, Message
from hoped.model.retry import Retry
from hoped.settings import KafkaSettings
from tests.support.broker import unique_name
from tests.support.topics import add_partitions, configure, expire, produce


@pytest.fixture
def prefix(broker):
    prefix = f"{unique_name()}.dotted"
    for kind in (EMBEDDINGS, REFRESHES):
        produce(broker, broker.create_topic(f"{prefix}.{kind}"), [b"old"], key=b"a")
    return prefix


def reader_of(broker, prefix, **options):
    address = KafkaAddress.parse(broker.url(prefix))
    return closing(OutputReader(address, KafkaSettings(), (EMBEDDINGS, REFRESHES), **options))


def catch_up(reader):
    reader.catch_up()
    messages = []
    while not reader.caught_up:
        messages += reader.poll(1)
    return sorted(messages, key=lambda message: message.topic)


def test_catches_up_with_what_is_there_then_with_what_is_added(broker, prefix):
    with reader_of(broker, prefix) as reader, reader_of(broker, prefix, from_start=False) as from_end:
        assert not reader.caught_up
        assert catch_up(reader) == [Message(EMBEDDINGS, "a", b"old"), Message(REFRESHES, "a", b"old")]
        assert catch_up(from_end) == []
        add_partitions(broker, f"{prefix}.embeddings", 2)
        produce(broker, f"{prefix}.embeddings", [b"new", None], partition=1, key="é".encode())
        assert (
            catch_up(reader) == catch_up(from_end) == [Message(EMBEDDINGS, "é", b"new"), Message(EMBEDDINGS, "é", None)]
        )
        assert (reader.lag, reader.restarts) == (0, 0)


def test_starts_over_when_a_topic_is_created_again(broker, prefix):
    with reader_of(broker, prefix) as reader:
        catch_up(reader)
        broker.delete_topic(f"{prefix}.embeddings")
        with pytest.raises(UnavailableError, match="embeddings does not exist"):
            catch_up(reader)
        produce(broker, broker.create_topic(f"{prefix}.embeddings"), [b"new"], key=b"b")
        assert catch_up(reader) == [Message(EMBEDDINGS, "b", b"new"), Message(REFRESHES, "a", b"old")]
        assert reader.restarts == 1


def test_passes_over_records_that_retention_has_removed(broker, prefix):
    with reader_of(broker, prefix) as reader:
        catch_up(reader)
        reader.close()
        produce(broker, f"{prefix}.refreshes", [b"gone", b"kept"])
        expire(broker, f"{prefix}.refreshes", before=2)
        assert (catch_up(reader), reader.restarts) == ([Message(REFRESHES, None, b"kept")], 0)


def test_imports_no_numba():
    code = "import sys, hoped.kafka.reader, hoped.commands.watch; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def away(monkeypatch):
    """Puts the reader's clock forward by some minutes."""
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr("hoped.kafka.reader.time", clock)
    return lambda minutes: setattr(clock, "ahead", clock.ahead + 60 * minutes)


def test_starts_over_after_nearly_a_day_away_if_no_record_says_how_long_tombstones_stay(broker, prefix, away):
    with reader_of(broker, prefix) as reader:
        everything = catch_up(reader)
        away(22 * 60)
        assert (catch_up(reader), reader.restarts) == ([], 0)
        away(23 * 60 + 1)
        assert (catch_up(reader), reader.restarts) == (everything, 1)


def test_learns_from_the_writer_how_long_it_may_be_away(broker, away):
    prefix, refresh = unique_name(), Message(REFRESHES, None, b"{}")
    broker.create_topic(f"{prefix}.embeddings", configs={"cleanup.policy": "compact", "delete.retention.ms": "3600000"})
    sink = KafkaSink(KafkaAddress.parse(broker.url(prefix)), KafkaSettings())
    with closing(sink), reader_of(broker, prefix) as reader:
        sink.open(None)
        Retry("claiming")(sink.claim)
        sink.write([refresh])
        catch_up(reader)
        away(50)
        assert (catch_up(reader), reader.restarts) == ([], 0)
        away(60)
        assert (catch_up(reader), reader.restarts) == ([refresh], 1)

        configure(broker, f"{prefix}.rade", {"delete.retention.ms": "600000"})
        sink.write([refresh])
        away(10)
        catch_up(reader)
        assert reader.restarts == 2


@pytest.mark.parametrize(("prefix", "hinted"), [("absent.embeddings", True), ("absent.ml", False)])
def test_a_missing_topic_hints_at_a_prefix_that_is_one_topic(broker, caplog, prefix, hinted):
    reader = OutputReader(KafkaAddress.parse(broker.url(prefix)), KafkaSettings())
    with pytest.raises(UnavailableError, match="does not exist") as raised:
        reader.poll(0.1)
    reader.close()
    assert ("give the prefix absent alone" in str(raised.value)) == hinted and "alone" not in caplog.text
