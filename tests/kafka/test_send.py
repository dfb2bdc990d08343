import json
import time
from itertools import pairwise

import pytest

from hoped.errors import HopedError
from hoped.kafka import send as sending
from hoped.kafka.address import KafkaAddress
from hoped.settings import Settings
from tests.support.broker import unique_name
from tests.support.topics import consume, values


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


def test_a_refused_record_is_an_error(broker, send):
    topic = broker.create_topic(configs={"max.message.bytes": "1000"})
    with pytest.raises(HopedError, match=r"(?s)MessageSizeTooLarge.*The first 1 events were sent"):
        send(f"a,b\n{'x' * 2000},b\n", topic)


def test_a_bad_file_makes_no_topic(broker, send):
    with pytest.raises(HopedError, match="line 2"):
        send("a,b\nc\n", topic := unique_name())
    with broker.admin() as admin:
        assert topic not in admin.list_topics()


def test_a_broker_that_goes_away_is_an_error_with_bounded_memory(broker, send, monkeypatch):
    monkeypatch.setattr(sending, "_DELIVERY_TIMEOUT", 1)
    monkeypatch.setattr(sending, "_MOST_UNACKNOWLEDGED", 100)
    records = sending._records

    def freeze_midway(*arguments):
        for index, record in enumerate(records(*arguments)):
            if index == 500:
                broker.freeze()
            yield record

    monkeypatch.setattr(sending, "_records", freeze_midway)
    try:
        with pytest.raises(HopedError, match=r"(?s)cannot reach.*and perhaps 101 more"):
            send("a,b\n" * 5000, unique_name())
    finally:
        broker.thaw()
