"""Brokers that limit how fast a client may write."""

import json

from hoped.commands import send as sending
from hoped.kafka.address import KafkaAddress
from hoped.kafka.pacing import Pace
from hoped.model.records import EMBEDDINGS, Message
from hoped.settings import Settings
from tests.support.broker import unique_name
from tests.support.streams import Topics
from tests.support.topics import consume, set_quota, table, values

# A broker lets ten seconds' worth through at once. Two full batches then earn a longer wait than counts as an outage.
QUOTA = "producer_byte_rate=65000"


def limited_client(broker):
    set_quota(broker, client_id := unique_name(), QUOTA)
    return {"client_id": client_id}


def test_the_daemon_publishes_a_write_that_is_far_above_its_quota(broker, tmp_path):
    env = {"HOPED_KAFKA_OPTIONS": json.dumps(limited_client(broker))}
    nodes = [f"{index:0200}" for index in range(2000)]
    with Topics(broker, tmp_path, "--no-rade", "--no-ambiguity", env=env) as daemon:
        daemon.settle(0)
        daemon.add([], json.dumps([{"source": node, "target": nodes[0]} for node in nodes[1:]]))
        daemon.settle(len(nodes) - 1)
        assert sorted(table(consume(broker, f"{daemon.topic}-out.embeddings", "read_committed"))) == nodes
        assert "a quota of the brokers limits it" in daemon.log


def test_send_does_not_take_a_quota_for_an_outage(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "_DELIVERY_TIMEOUT", 4)
    (path := tmp_path / "edges.csv").write_text("".join(f"{'a' * 400},{n}\n" for n in range(1300)))
    topic, settings = broker.create_topic(), Settings(kafka={"options": limited_client(broker)})
    sending.send(path, KafkaAddress.parse(broker.url(topic)), settings, None)
    assert [int(value["target"]) for value in values(broker, topic)] == list(range(1300))


def test_rounds_shrink_to_one_message_while_they_are_slow_and_grow_back():
    pace, messages = Pace(), [Message(EMBEDDINGS, str(key), b"x" * 2000) for key in range(1000)]
    full = pace.next_round(messages, 0)
    assert 1 < len(full) < len(messages)
    for _ in range(10):
        pace.note(60)
    assert pace.next_round(messages, 7) == [messages[7]]
    for _ in range(20):
        pace.note(0.01)
    assert pace.next_round(messages, 0) == full
    assert pace.next_round(messages, 990) == messages[990:]
