"""Clocks, erases and large transactions on a real broker."""

import json
import re
import time
from pathlib import Path

from tests.support.daemon import Daemon, hoped
from tests.support.history import saved_weights
from tests.support.rig import people
from tests.support.topics import encoded, produce, producer

QUICK = "--dim", 4, "--refresh-every", "200ms"


def chain(first, count, **others):
    return [{"source": f"n{index}", "target": f"n{index + 1}", **others} for index in range(first, first + count)]


def test_a_window_keeps_its_size_through_local_times_erases_and_junk(broker, tmp_path):
    topic, now = broker.create_topic(partitions=3), time.time()
    with Daemon(tmp_path, "--input", broker.url(topic), "--window", "1h", *QUICK) as daemon:
        produce(broker, topic, chain(0, 50, time=now - 5000), 0)
        daemon.settle(50)
        produce(broker, topic, [{"op": "erase", "node": "nobody"}], 1)
        produce(broker, topic, [b"junk"] * 3, 2)
        produce(broker, topic, chain(100, 100, time=now - 1000) + chain(300, 3, time=now + 7200), 0)
        produce(broker, topic, chain(400, 1, created_at=now), 0)
        daemon.settle(155)
        status = daemon.wait_until(lambda status: status["edges"] < 154, timeout=30)  # before any partition is idle
        assert status["edges"] == 104
        assert "'created_at': if one is its time" in daemon.log


def test_nodes_erased_through_send_are_gone_where_the_broker_stamps_the_records(broker, tmp_path):
    topic = broker.create_topic(partitions=6, configs={"message.timestamp.type": "LogAppendTime"})
    pairs, erased = people(), {f"n{index}" for index in range(50)}
    events = [{"source": a, "target": b} for a, b in pairs] + [{"op": "erase", "node": node} for node in erased]
    (path := tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    with Daemon(tmp_path, "--input", broker.url(topic), *QUICK) as daemon:
        daemon.settle(0)
        assert hoped("send", path, broker.url(topic)).returncode == 0
        daemon.settle(len(events))
        assert daemon.metric("hoped_incomplete_erases_total") == 0
        assert daemon.stop() == 0
    assert saved_weights(daemon).keys() == {pair for pair in pairs if not erased & set(pair)}


def test_a_rebuild_does_not_revive_the_erased_part_of_a_sum(broker, tmp_path):
    topic, start = broker.create_topic(partitions=2), int(time.time() - 3600) * 1000
    for side, node in enumerate(("ann", "bo")):  # so that neither partition is the right one to read first
        produce(broker, topic, [{"source": node, "target": "x", "weight": 1000}], side, timestamp_ms=start)
    for side, node in enumerate(("bo", "ann")):
        padding = [{"source": "a", "target": "b", "op": "delete", "text": "x" * 1000}] * 2500  # several fetches
        produce(broker, topic, padding if side else [], side, timestamp_ms=start)
        produce(broker, topic, [{"op": "erase", "node": node}], side, timestamp_ms=start + 10_000)
    for side, node in enumerate(("ann", "bo")):
        produce(broker, topic, [{"source": node, "target": "x"}], side, timestamp_ms=start + 100_000)
    with Daemon(tmp_path, "--input", broker.url(topic), "--repeats", "sum", *QUICK) as daemon:
        daemon.settle(2506)
        assert daemon.stop() == 0
        assert saved_weights(daemon, repeats="sum") == {("ann", "x"): 1, ("bo", "x"): 1}
        produce(broker, topic, [{"op": "erase", "node": "bo"}], 0, timestamp_ms=start + 20_000)
        daemon.start().settle(2507)
        assert daemon.metric("hoped_incomplete_erases_total") == 1


def test_one_large_transaction_does_not_take_the_daemon_past_its_memory_limit(broker, tmp_path):
    topic = broker.create_topic()
    with Daemon(tmp_path, "--input", broker.url(topic), "--memory-limit", "900MB", "--refresh-every", "1s") as daemon:
        produce(broker, topic, chain(0, 100))
        daemon.settle(100)
        with producer(broker, transactional_id=topic, compression_type="zstd") as client:
            client.init_transactions()
            client.begin_transaction()
            for first in range(0, 480_000, 10_000):
                client.send(topic, encoded(chain(first, 10_000)))
            client.commit_transaction()
        status = daemon.wait_until(lambda status: status["refresh_failed"])
        assert "input is paused" in status["problems"][0]
        assert status["events"] < 480_000
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{daemon.process.pid}/status").read_text())
        assert int(peak[1]) * 1024 < 900e6
