import json
import shutil
import threading
import time
from contextlib import ExitStack, closing

import psutil
import pytest

from hoped.errors import HopedError, UnavailableError
from hoped.kafka import follower
from hoped.kafka.address import KafkaAddress
from hoped.kafka.source import KafkaSource
from hoped.settings import Settings
from tests.support.broker import Broker, unique_name
from tests.support.topics import EAGER_COMPACTION, add_partitions, encoded, expire, produce, producer
from tests.support.waiting import wait_for


@pytest.fixture
def opened(broker):
    with ExitStack() as stack:

        def open_source(topic, position=None, broker=broker, **settings):
            source = KafkaSource(KafkaAddress.parse(broker.url(topic)), Settings(**settings))
            stack.enter_context(closing(source)).open(json.loads(json.dumps(position)))
            return source

        yield open_source


def edges(*numbers):
    return [{"source": number, "target": "hub"} for number in numbers]


def read(source, count=0):
    """The sources of at least `count` events and of all that the topic held when opened; and the last delivery."""
    numbers = []
    while True:
        try:
            delivery = source.poll(0.1)
        except UnavailableError:
            time.sleep(0.1)
            continue
        numbers += map(int, delivery.events.source.to_pylist())
        if delivery.caught_up and len(numbers) >= count:
            return numbers, delivery


def test_reads_every_partition_and_resumes(broker, opened):
    topic = broker.create_topic(partitions=3)
    for partition in (0, 2):
        produce(broker, topic, edges(partition, partition + 10), partition)
    source = opened(topic)
    numbers, last = read(source)
    assert sorted(numbers) == [0, 2, 10, 12]
    assert (last.position["offsets"], last.lag, last.behind) == ({"0": 2, "1": 0, "2": 2}, 0, frozenset())
    assert source.reaches_start()

    produce(broker, topic, edges(7), 1)
    assert read(opened(topic, last.position))[0] == [7]
    assert read(source, 1)[0] == [7]
    assert last.position["offsets"]["1"] == 0


def test_reports_what_waits(broker, opened):
    topic = broker.create_topic(partitions=2)
    produce(broker, topic, edges(*range(100)), 1, batch_size=500)
    first = opened(topic, kafka={"options": {"max.poll.records": 30}}).poll(5)
    assert (first.lag, first.behind, first.caught_up) == (100 - len(first.events), {1}, False)


def test_gives_each_event_and_rejection_its_place(broker, opened):
    topic = broker.create_topic(partitions=2)
    stamp = int(time.time()) - 100
    produce(broker, topic, [edges(1, 2), b"{broken", *edges(3)], 1, timestamp_ms=stamp * 1000 + 500)
    source = opened(topic)
    delivery = wait_for(lambda: (found := source.poll(1)).events and found)
    assert delivery.events.source.to_pylist() == ["1", "2", "3"]
    assert (delivery.events.partition.tolist(), delivery.events.record_time.tolist()) == ([1] * 3, [stamp + 0.5] * 3)
    assert [one.position for one in delivery.rejections] == [{"topic": topic, "partition": 1, "offset": 1}]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_reads_every_codec_as_java_and_python_write_it(broker, opened, codec):
    compressed_by_broker = broker.create_topic(configs={"compression.type": codec})
    produce(broker, compressed_by_broker, edges(*range(3000)))
    compressed_by_client = broker.create_topic()
    produce(broker, compressed_by_client, edges(*range(3000)), compression_type=codec)
    for topic in (compressed_by_broker, compressed_by_client):
        assert read(opened(topic))[0] == list(range(3000))


def test_delivers_only_committed_transactions(broker, opened):
    topic = broker.create_topic()
    with producer(broker, transactional_id=topic) as client:
        client.init_transactions()
        for number, end in ((1, client.abort_transaction), (2, client.commit_transaction), (3, None)):
            client.begin_transaction()
            client.send(topic, encoded(edges(number))).get(30)
            if end:
                end()
        source = opened(topic)
        numbers, last = read(source)
        assert (numbers, last.position["offsets"]) == ([2], {"0": 4})
        client.abort_transaction()
    produce(broker, topic, edges(4))
    assert read(source, 1)[0] == [4]


def test_what_an_open_transaction_holds_back_is_no_lag(broker, opened):
    topic = broker.create_topic(partitions=2)
    with producer(broker, transactional_id=topic) as client:
        client.init_transactions()
        client.begin_transaction()
        produce(broker, topic, edges(0))
        client.send(topic, encoded(edges(2)), partition=0).get(30)
        produce(broker, topic, edges(*range(3, 100)))
        produce(broker, topic, edges(1), partition=1)
        source = opened(topic)
        numbers, last = read(source, 2)
        assert (sorted(numbers), last.lag, last.behind) == ([0, 1], 0, frozenset())
        client.commit_transaction()
    assert read(source, 98)[0] == list(range(2, 100))


def test_reads_past_a_marker_that_compaction_has_emptied(broker, opened):
    topic = broker.create_topic(configs=EAGER_COMPACTION | {"delete.retention.ms": "0"})
    with producer(broker, transactional_id=topic) as client:
        client.init_transactions()
        client.begin_transaction()
        client.send(topic, encoded(edges(1)), b"key").get(30)
        client.abort_transaction()
    for number in range(2, 10):
        time.sleep(0.25)
        produce(broker, topic, edges(number), key=str(number).encode())
    assert read(opened(topic))[0] == list(range(2, 10))


def test_picks_up_added_partitions(broker, opened):
    topic = broker.create_topic()
    source = opened(topic)
    before = read(source)[1].position
    add_partitions(broker, topic, 3)
    produce(broker, topic, edges(5), 2)
    assert read(source, 1)[0] == read(opened(topic, before))[0] == [5]


def test_an_expired_offset_is_a_gap(broker, opened, caplog):
    topic = broker.create_topic()
    produce(broker, topic, edges(0, 1))
    position = read(opened(topic))[1].position
    produce(broker, topic, edges(2, 3, 4))
    expire(broker, topic, before=2)
    assert read(opened(topic, position))[0] == [2, 3, 4]

    expire(broker, topic, before=4)
    with pytest.raises(HopedError, match=f"offsets 2 to 3 of {topic} partition 0 were deleted.*--accept-gap"):
        opened(topic, position)
    assert read(opened(topic, position, accept_gap=True))[0] == [4]
    assert "offsets 2 to 3" in caplog.text
    assert not opened(topic).reaches_start()


def test_an_offset_that_expires_during_a_pause_is_a_gap(broker, opened):
    topic = broker.create_topic()
    source = opened(topic)
    produce(broker, topic, edges(0, 1, 2))
    expire(broker, topic, before=2)
    with pytest.raises(HopedError, match="offsets 0 to 1"):
        read(source, 1)


@pytest.mark.parametrize("survey_every", [0.1, 1000])
def test_a_recreated_topic_is_a_gap_even_when_it_has_grown_as_long(broker, opened, monkeypatch, survey_every):
    monkeypatch.setattr(follower, "SURVEY_EVERY", survey_every)
    topic = broker.create_topic()
    produce(broker, topic, edges(0))
    running = opened(topic)
    position = read(running)[1].position
    broker.delete_topic(topic)
    running.poll(0.3) if survey_every > 1 else time.sleep(0.3)
    broker.create_topic(topic)
    produce(broker, topic, edges(10, 11))
    for attempt in (lambda: read(running, 1), lambda: opened(topic, position)):
        with pytest.raises(HopedError, match=r"created again.*--accept-gap"):
            attempt()
    assert read(opened(topic, position, accept_gap=True))[0] == [10, 11]


def test_records_that_the_broker_lost_are_a_gap_even_when_others_took_their_offsets(opened, tmp_path):
    with Broker(tmp_path) as own:
        topic = own.create_topic()
        produce(own, topic, edges(0))
        shutil.copytree(own.folder / "data" / f"{topic}-0", tmp_path / "stale-replica")
        produce(own, topic, edges(1, 2))
        source = opened(topic, broker=own)
        read(source)
        position = source.poll(0.3).position
        with own.outage("stop"):
            shutil.copytree(tmp_path / "stale-replica", own.folder / "data" / f"{topic}-0", dirs_exist_ok=True)
        produce(own, topic, edges(11))
        with pytest.raises(HopedError, match="read up to offset 3, but now ends at 2"):
            opened(topic, position, own)
        assert read(opened(topic, position, own, accept_gap=True), 1)[0] == [11]

        produce(own, topic, edges(12, 13))
        with pytest.raises(HopedError, match="lost records from offset 1 on"):
            read(opened(topic, position, own), 1)
        assert read(opened(topic, position, own, accept_gap=True), 3)[0] == [11, 12, 13]


def test_a_position_from_elsewhere_is_a_gap(broker, opened):
    topic = broker.create_topic()
    position = read(opened(topic))[1].position
    with pytest.raises(HopedError, match="read up to offset 5, but now ends at 0"):
        opened(topic, position | {"offsets": {"0": 5}})
    with pytest.raises(HopedError, match="not the topic that was read before"):
        opened(topic, {"offsets": {"0": 0}})


def test_a_missing_topic_is_named(opened):
    with pytest.raises(UnavailableError, match=f"the topic {(topic := unique_name())} does not exist"):
        opened(topic)


@pytest.mark.parametrize("fault", ["stop", "freeze"])
def test_an_outage_raises_and_leaks_and_loses_nothing(broker, opened, fault):
    topic = broker.create_topic()
    produce(broker, topic, edges(0))
    threads, files = threading.active_count(), psutil.Process().num_fds()
    source = opened(topic)
    assert read(source)[0] == [0]
    expire(broker, topic, before=1)
    with broker.outage(fault):
        for _ in range(2):
            with pytest.raises(UnavailableError, match=f"cannot reach kafka://{broker.address}"):
                wait_for(lambda: not source.poll(0.1))
        assert threading.active_count() <= threads
        assert psutil.Process().num_fds() <= files
    produce(broker, topic, edges(1))
    assert read(source, 1)[0] == [1]
