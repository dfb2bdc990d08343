import json
import threading
from contextlib import ExitStack, closing

import pytest
from kafka.admin import ConfigResource, ConfigResourceType

from hoped.errors import HopedError, UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.sink import KafkaSink
from hoped.model.records import COMPACTED_TOPICS, EMBEDDINGS, REFRESHES, REJECTED, REPRESENTATIVES, TOPICS, Message
from hoped.model.retry import Retry
from hoped.model.sink import IN_DOUBT, PartlyWrittenError
from hoped.settings import KafkaSettings
from tests.support.broker import Broker, unique_name
from tests.support.topics import add_partitions, configure, consume, expire, producer
from tests.support.waiting import wait_for


@pytest.fixture
def prefix():
    return unique_name()


@pytest.fixture
def new_sink(broker, prefix):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(KafkaSink(KafkaAddress.parse(broker.url(prefix)), KafkaSettings())))


@pytest.fixture
def sink(new_sink):
    sink = new_sink()
    assert not take(sink, None)
    return sink


def take(sink, position):
    continues = Retry("opening")(lambda: sink.open(position))
    Retry("claiming")(sink.claim)
    return continues


def vector(key, value=b"1"):
    return Message(EMBEDDINGS, key, value)


def read_back(sink):
    return [message for messages in sink.read_back() for message in messages]


def write_at_last(sink, messages):
    return Retry("writing")(lambda: sink.write(messages))


def test_creates_topics_that_keep_what_recovery_needs(broker, prefix, sink):
    with broker.admin() as admin:
        resources = [ConfigResource(ConfigResourceType.TOPIC, f"{prefix}.{kind}") for kind in TOPICS]
        configs = admin.describe_configs(resources)["topic"]
    for kind in TOPICS:
        policy = configs[f"{prefix}.{kind}"]["cleanup.policy"]["value"]
        assert policy == ("compact" if kind in COMPACTED_TOPICS else "delete")
    for kind in COMPACTED_TOPICS:  # on the topic itself, since a cluster's default may be shorter
        assert configs[f"{prefix}.{kind}"]["delete.retention.ms"]["value"] == "86400000"
    assert configs[f"{prefix}.refreshes"]["retention.ms"]["value"] == "-1"


@pytest.mark.parametrize(
    ("kind", "policy"), [(EMBEDDINGS, "delete"), (EMBEDDINGS, "compact,delete"), (REJECTED, "compact")]
)
def test_refuses_a_topic_with_the_wrong_policy(broker, prefix, new_sink, kind, policy):
    broker.create_topic(f"{prefix}.{kind}", configs={"cleanup.policy": policy})
    with pytest.raises(HopedError, match=f"{prefix}.{kind} has cleanup.policy={policy}"):
        take(new_sink(), None)


def test_refuses_a_topic_that_drops_tombstones_before_a_reader_can_see_them(broker, prefix, new_sink):
    broker.create_topic(f"{prefix}.embeddings", configs={"cleanup.policy": "compact"})
    broker.create_topic(f"{prefix}.rade", configs={"cleanup.policy": "compact", "delete.retention.ms": "100"})
    with pytest.raises(HopedError, match=f"{prefix}.rade has delete.retention.ms=100"):
        take(new_sink(), None)
    configure(broker, f"{prefix}.rade", {"delete.retention.ms": "60000"})
    take(new_sink(), None)


def test_names_the_settings_that_keep_a_single_broker_from_having_transactions(tmp_path):
    defaults = {"transaction.state.log.replication.factor": 3, "transaction.state.log.min.isr": 2}
    with (
        Broker(tmp_path, settings=defaults) as single,
        closing(KafkaSink(KafkaAddress.parse(single.url("out")), KafkaSettings())) as sink,
    ):
        Retry("opening")(lambda: sink.open(None))
        with pytest.raises(UnavailableError, match=r"answers, but .*transaction.state.log.replication.factor.*min.isr"):
            sink.claim()


def test_notices_any_deleted_or_recreated_topic_with_nothing_to_write(broker, prefix, sink, monkeypatch):
    monkeypatch.setattr("hoped.kafka.sink.SURVEY_EVERY", 0)
    for kind in TOPICS:
        take(sink, None)
        sink.write([])
        broker.delete_topic(name := f"{prefix}.{kind}")
        with pytest.raises(HopedError, match=f"{name} was deleted"):
            sink.write([])
        broker.create_topic(name, configs={"cleanup.policy": "compact" if kind in COMPACTED_TOPICS else "delete"})
        with pytest.raises(HopedError, match=f"{name} was deleted"):
            sink.write([])


def test_a_slow_write_commits_its_first_messages_and_says_how_many(broker, prefix, sink, monkeypatch):
    monkeypatch.setattr("hoped.kafka.sink._COMMIT_AFTER", 0)
    messages = [vector(str(key), b"x" * 2000) for key in range(400)]
    with pytest.raises(PartlyWrittenError, match="the brokers are slow") as raised:
        sink.write(messages)
    wait_for(lambda: len(consume(broker, f"{prefix}.embeddings", "read_committed")) == raised.value.written > 0)
    position = sink.write(messages[raised.value.written :][:1])
    assert take(sink, position) and read_back(sink) == []


def test_reads_back_all_or_what_lies_past_the_position(sink, new_sink):
    early, late = [vector("é"), Message(REFRESHES, None, b"{}")], [vector("b"), vector("é", None)]
    position = json.loads(json.dumps(sink.write(early)))
    assert sink.write([]) == position
    end = sink.write([*late, Message(REJECTED, None, b"{}")])

    successor = new_sink()
    assert take(successor, position)
    assert read_back(successor) == late and read_back(successor) == []
    assert take(successor, end)
    assert read_back(successor) == []
    assert not take(successor, {"bytes": 12})
    assert sorted(read_back(successor), key=lambda message: message.topic) == [early[0], *late, early[1]]


def test_an_emptied_or_recreated_topic_does_not_continue(broker, prefix, sink):
    position = sink.write([vector("a")])
    broker.delete_topic(f"{prefix}.rejected")
    assert take(sink, position)
    configure(broker, f"{prefix}.embeddings", {"cleanup.policy": "delete"})
    expire(broker, f"{prefix}.embeddings", before=1)
    configure(broker, f"{prefix}.embeddings", {"cleanup.policy": "compact"})
    assert not take(sink, position)
    broker.delete_topic(f"{prefix}.embeddings")
    with pytest.raises(HopedError, match="embeddings was deleted"):
        write_at_last(sink, [vector("a")])
    assert not take(sink, position)


def test_a_write_cut_short_by_a_crash_is_in_doubt(broker, prefix, sink, new_sink):
    position = sink.write([vector("a")])
    with producer(broker, transactional_id=f"hoped.{prefix}") as crashed:
        crashed.init_transactions()
        for key, end in ((b"committed", crashed.commit_transaction), (b"aborted", crashed.abort_transaction)):
            crashed.begin_transaction()
            crashed.send(f"{prefix}.embeddings", b"2", key).get(30)
            end()
        crashed.begin_transaction()
        crashed.send(f"{prefix}.embeddings", None, b"open").get(30)
        successor = new_sink()
        assert take(successor, position)
    successor.write([vector("open", b"3")])
    assert read_back(successor) == [
        vector("committed", b"2"),
        *(vector("aborted", b"2"), vector("aborted", IN_DOUBT)),
        *(vector("open", None), vector("open", IN_DOUBT), vector("open", b"3")),
    ]


def test_looking_fences_nobody_and_the_claim_reads_on(sink, new_sink):
    sink.write([vector("early")])
    second = new_sink()
    second.open(None)
    wait_for(lambda: read_back(second) == [vector("early")])
    position = second.write([])
    sink.write([vector("late")])
    second.claim()
    assert read_back(second) == [vector("late")]
    assert take(second, position) and read_back(second) == [vector("late")]


def test_a_second_writer_fences_the_first(broker, prefix, sink, new_sink):
    sink.write([vector("first")])
    second = new_sink()
    take(second, None)
    with pytest.raises(HopedError, match="another daemon has taken over"):
        sink.write([vector("late")])
    second.write([vector("second")])
    assert [record.key for record in consume(broker, f"{prefix}.embeddings")] == [b"first", b"second"]


@pytest.mark.parametrize("fault", ["stop", "freeze"])
def test_a_failed_write_can_be_repeated(broker, prefix, sink, fault):
    sink.write([vector("a", b"0")])
    threads = threading.active_count()
    with broker.outage(fault), pytest.raises(UnavailableError):
        sink.write([vector("a", b"1"), vector("b", b"1")])
    write_at_last(sink, [vector("a", b"1"), vector("b", b"1")])
    sink.write([vector("a", b"2")])
    for isolation in ("read_committed", "read_uncommitted"):
        records = consume(broker, f"{prefix}.embeddings", isolation)
        assert {record.key: record.value for record in records} == {b"a": b"2", b"b": b"1"}
    wait_for(lambda: threading.active_count() <= threads)


def test_a_writer_back_from_an_outage_yields_to_its_successor(broker, prefix, sink, new_sink):
    with broker.outage("freeze"), pytest.raises(UnavailableError):
        sink.write([vector("a")])
    successor = new_sink()
    take(successor, None)
    successor.write([vector("b")])
    with pytest.raises(HopedError, match="another daemon has taken over"):
        write_at_last(sink, [vector("a")])
    successor.write([vector("c")])
    assert [record.key for record in consume(broker, f"{prefix}.embeddings", "read_committed")] == [b"b", b"c"]


def test_keys_stay_in_their_partitions_when_more_are_added(broker, prefix, new_sink):
    topic = broker.create_topic(f"{prefix}.embeddings", partitions=4, configs={"cleanup.policy": "compact"})
    sink = new_sink()
    take(sink, None)
    sink.write([vector("0")])
    add_partitions(broker, topic, 7)
    take(sink, None)
    sink.write([vector(str(key)) for key in range(100)])

    reference = broker.create_topic(partitions=4)
    with producer(broker) as client:
        expected = {(key, client.send(reference, b"", key).get(30).partition) for key in map(b"%d".__mod__, range(100))}
    assert {(record.key, record.partition) for record in consume(broker, topic)} == expected


def test_a_slot_table_of_the_longest_ids_fits(sink):
    message = Message(REPRESENTATIVES, "1", b"x" * (5 << 20))
    sink.write([message])
    assert not take(sink, None)
    assert read_back(sink) == [message]


def test_a_small_message_limit_splits_batches_and_refuses_only_what_cannot_fit(broker, prefix, new_sink):
    configs = {"cleanup.policy": "compact", "max.message.bytes": "20000"}
    topic = broker.create_topic(f"{prefix}.embeddings", configs=configs)
    sink = new_sink()
    take(sink, None)
    sink.write([vector(str(key), b"x" * 1000) for key in range(100)])
    assert [int(record.key) for record in consume(broker, topic)] == list(range(100))
    with pytest.raises(HopedError, match=r"refuses the request: .*MessageSizeTooLarge"):
        sink.write([vector("big", b"x" * 30000)])
