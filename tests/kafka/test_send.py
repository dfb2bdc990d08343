import json
import re
import signal
import subprocess
import time
from itertools import pairwise

import pytest

from hoped.commands import send as sending
from hoped.errors import HopedError
from hoped.kafka.address import KafkaAddress
from hoped.settings import Settings
from tests.support.broker import unique_name
from tests.support.daemon import HOPED
from tests.support.topics import consume, values
from tests.support.waiting import wait_for


@pytest.fixture
def send(broker, tmp_path):
    def send_text(text, topic, name="edges.csv", rate=None, **settings):
        (tmp_path / name).write_text(text)
        return sending.send(tmp_path / name, KafkaAddress.parse(broker.url(topic)), Settings(**settings), rate)

    return send_text


def test_creates_the_topic_and_sends_every_edge_in_order(broker, send):
    topic = unique_name()
    assert send("source,target,weight\n" + "".join(f"007,{n},2.5\n" for n in range(25_000)), topic) == 25_000
    assert values(broker, topic) == [{"source": "007", "target": str(n), "weight": 2.5} for n in range(25_000)]


@pytest.mark.parametrize(("undirected", "keys"), [(False, 40), (True, 20)])
def test_an_edge_keeps_to_one_partition(broker, send, undirected, keys):
    topic = broker.create_topic(partitions=4)
    send("".join(f"hub,{n}\n{n},hub\n" for n in range(20)) * 2, topic, undirected=undirected)
    records = consume(broker, topic)
    assert (
        len({record.key for record in records}) == len({(record.key, record.partition) for record in records}) == keys
    )
    assert len({record.partition for record in records}) > 1


def test_kinds_and_declared_symmetry_are_written_out(broker, send):
    send("source,target,type\n7,7,Undirected\n", topic := unique_name(), types="user,item")
    assert values(broker, topic) == [{"source": "user:7", "target": "item:7"}, {"source": "item:7", "target": "user:7"}]


def test_an_erase_lies_strictly_between_its_neighbours_in_time(broker, send):
    events = [{"source": "a", "target": "b"}, {"op": "erase", "node": "a"}] * 50
    send("".join(json.dumps(event) + "\n" for event in events), topic := unique_name(), "edges.jsonl")
    records = consume(broker, topic)
    assert [json.loads(record.value) for record in records] == events
    assert all(earlier.timestamp < later.timestamp for earlier, later in pairwise(records))
    assert records[-1].timestamp <= time.time() * 1000 + 1


def test_records_follow_the_fields_that_the_daemon_reads(broker, send):
    fields = {"source": "actor.id", "target": "repo", "time_unit": "ms"}
    send("actor.id,repo,time\na,b,1700000000123\n", topic := unique_name(), fields=fields)
    assert values(broker, topic) == [{"actor": {"id": "a"}, "repo": "b", "time": 1700000000123}]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"envelope": "debezium"}, "envelope"), ({"time": "source.at"}, "lies within"), ({}, "could be a date")],
)
def test_what_the_daemon_would_misread_is_not_sent(send, fields, message):
    with pytest.raises(HopedError, match=message):
        send("source,target,date\na,b,45000\n", unique_name(), fields=fields)


def test_the_rate_is_never_exceeded(broker, send):
    send("a,b\n" * 101, topic := unique_name(), rate=100)
    records = consume(broker, topic)
    assert records[-1].timestamp - records[0].timestamp >= 890


@pytest.mark.parametrize(("before", "after"), [(1, 0), (0, 30), (30, 30)])
def test_a_refused_record_is_an_error(broker, send, before, after):
    topic = broker.create_topic(configs={"max.message.bytes": "1000"})
    with pytest.raises(HopedError, match=rf"(?s)MessageSizeTooLarge.*The first {before} events were sent"):
        send("a,b\n" * before + f"{'x' * 2000},b\n" + "a,b\n" * after, topic)


def test_batches_that_a_topic_finds_too_large_arrive_whole_and_in_order(broker, send):
    topic = broker.create_topic(configs={"max.message.bytes": "50000"})
    send("".join(f"{'a' * 400},{n}\n" for n in range(6000)), topic)
    assert [int(value["target"]) for value in values(broker, topic)] == list(range(6000))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_progress_and_an_interrupt_tell_what_was_sent(broker, tmp_path, ending):
    (path := tmp_path / "edges.csv").write_text("a,b\n" * 100_000)
    topic = broker.create_topic()
    command = [HOPED, "send", path, broker.url(topic), "--rate", "100"]
    # A shell starts a background job with SIGINT ignored.
    options = {"stderr": subprocess.PIPE, "text": True, "preexec_fn": lambda: signal.signal(ending, signal.SIG_DFL)}
    with subprocess.Popen(command, **options) as process:
        progress = next(line for line in process.stderr if "events" in line)
        process.send_signal(ending)
        sure, perhaps = re.search(
            r"first ([\d,]+) events were sent(?:, and perhaps (\d+))?", process.stderr.read()
        ).groups()
    assert re.search(r", \d%", progress)
    assert process.returncode == 128 + ending
    assert 0 <= len(consume(broker, topic)) - int(sure.replace(",", "")) <= int(perhaps or 0)


def test_a_bad_file_makes_no_topic(broker, send):
    with pytest.raises(HopedError, match="line 2"):
        send("a,b\nc\n", topic := unique_name())
    with broker.admin() as admin:
        assert topic not in admin.list_topics()


def test_a_broker_that_goes_away_is_an_error_with_bounded_memory(broker, send, monkeypatch):
    monkeypatch.setattr(sending, "_MOST_UNACKNOWLEDGED", 0)
    monkeypatch.setattr(sending, "_LONGEST_RUN", 101)
    runs, topic = sending._runs, unique_name()

    def freeze_midway(*arguments):
        for index, run in enumerate(runs(*arguments)):
            if index == 5:
                wait_for(lambda: len(consume(broker, topic)) == 505)
                monkeypatch.setattr(sending, "_DELIVERY_TIMEOUT", 1)
                broker.freeze()
            yield run

    monkeypatch.setattr(sending, "_runs", freeze_midway)
    try:
        with pytest.raises(HopedError, match=r"(?s)cannot reach.*first 505 events were sent, and perhaps 101 more"):
            send("a,b\n" * 5000, topic)
    finally:
        broker.thaw()
