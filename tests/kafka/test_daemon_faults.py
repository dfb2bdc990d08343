"""The real daemon and the real broker, through crashes, outages and gaps."""

import shutil

import psutil
import pytest

from tests.support.history import MOMENTS, History, assert_not_turned
from tests.support.topics import add_partitions, consume, encoded, expire, produce, producer
from tests.support.waiting import wait_for


@pytest.fixture
def history(broker):
    history = History(broker)
    history.send(3000)
    return history


@pytest.fixture
def daemon(history, tmp_path):
    with history.daemon(tmp_path) as daemon:
        daemon.settle(history.events)
        yield daemon


def refusal(daemon):
    """The log of a daemon that stops with an error."""
    assert daemon.ended() == 1, daemon.log
    assert "Traceback" not in daemon.log
    return daemon.log


def test_kills_lose_nothing_and_repeat_nothing(history, daemon):
    before = history.vectors()
    daemon.kill()
    for moment in (*MOMENTS, "at random"):
        history.kill_once(daemon, moment)
        assert_not_turned(before, before := history.vectors())
    history.check(daemon.start())
    history.compact()
    history.check(daemon)
    history.check_saved(daemon)


def test_vectors_sent_after_the_last_checkpoint_are_corrected(broker, history, daemon):
    daemon.stop()
    daemon.start("--checkpoint-every", "1h").settle(history.events)
    heavy = [{"source": "n0", "target": f"guest{index}", "weight": 5} for index in range(20)]
    produce(broker, history.topic, heavy)
    daemon.settle(history.events + 20)
    assert "guest0" in history.vectors()
    daemon.kill()

    # The replay ends with the graph of the checkpoint, whose vectors the topic no longer holds.
    produce(broker, history.topic, [event | {"op": "delete"} for event in heavy])
    history.events += 40
    history.check(daemon.start())


@pytest.mark.parametrize("fault", ["stop", "freeze"])
def test_an_outage_shows_and_is_caught_up_with(broker, history, daemon, fault):
    process = psutil.Process(daemon.process.pid)
    memory, threads = process.memory_info().rss, process.num_threads()
    history.send(1000)  # leaves a refresh to publish during the outage
    with broker.outage(fault):
        wait_for(lambda: daemon.metric("hoped_input_up") == 0, "the outage to show")
        assert (daemon.get("/readyz").status_code, daemon.get("/healthz").status_code) == (503, 200)
        assert "cannot reach" in str(daemon.status()["problems"])
        assert daemon.node("n0")
        assert process.memory_info().rss < memory + 100e6
    history.send(500)
    history.check(daemon)
    assert daemon.metric("hoped_input_up") == daemon.metric("hoped_output_up") == 1
    wait_for(lambda: process.num_threads() <= threads + 2, "the threads of dropped clients to end")
    history.check_saved(daemon)


def test_it_stops_in_time_with_a_write_to_a_frozen_broker_under_way(broker, history, daemon):
    daemon.stop()
    daemon.start("--refresh-every", "5s").settle(history.events)
    history.send(50)
    daemon.wait_until(lambda status: status["events"] == history.events and status["pending_events"])
    with broker.outage("freeze"):
        daemon.wait_until(lambda status: status["publish_backlog"])
        history.check_saved(daemon)
    history.check(daemon.start())


def test_an_expired_offset_stops_it_until_the_gap_is_accepted(broker, history, daemon):
    offset = daemon.status()["offsets"]["0"]
    daemon.stop()
    produce(broker, history.topic, [{"source": "never", "target": "read"}] * 5)
    expire(broker, history.topic, before=offset + 5)
    history.send(100)
    log = refusal(daemon.start())
    assert f"offsets {offset} to {offset + 4} of {history.topic} partition 0" in log
    assert "--accept-gap" in log

    history.check(daemon.start("--accept-gap"))
    history.check_saved(daemon)
    daemon.start().settle(history.events)


def test_a_recreated_input_stops_it_until_the_gap_is_accepted(broker, history, daemon):
    broker.delete_topic(history.topic)
    broker.create_topic(history.topic, partitions=3)
    history.send(100)
    assert "created again" in refusal(daemon)
    assert "--accept-gap" in refusal(daemon.start())
    history.check(daemon.start("--accept-gap"))
    history.check_saved(daemon)


def test_added_partitions_are_read_and_aborted_transactions_are_not(broker, history, daemon):
    add_partitions(broker, history.topic, 5)
    with producer(broker, transactional_id=history.topic) as client:
        client.init_transactions()
        for node, end in (("aborted", client.abort_transaction), ("committed", client.commit_transaction)):
            client.begin_transaction()
            for partition in range(5):
                client.send(history.topic, encoded({"source": node, "target": "n0"}), partition=partition).get(30)
            end()
    history.weights["committed", "n0"] = 5
    history.events += 5
    history.check(daemon)
    history.check_saved(daemon)


def test_a_second_daemon_takes_the_prefix_over_without_interleaving(history, daemon, tmp_path):
    with history.daemon(tmp_path / "second") as second:
        with history.streaming():
            assert "another daemon has taken over" in refusal(daemon)
        history.check(second)


def test_a_lost_state_is_rebuilt_in_the_same_coordinates(broker, history, daemon):
    for _ in range(3):  # so that the coordinates are no longer those of a cold start
        history.send(1000)
        daemon.settle(history.events)
    daemon.kill()
    shutil.rmtree(daemon.state)
    before, sent = history.vectors(), len(consume(broker, f"{history.prefix}.embeddings"))
    history.check(daemon.start())
    assert_not_turned(before, history.vectors())
    assert len(consume(broker, f"{history.prefix}.embeddings")) - sent < len(before) / 2
    history.check_saved(daemon)


def test_a_partial_graph_replaces_the_vectors_only_when_told_to(broker, history, daemon):
    offsets = daemon.status()["offsets"]
    daemon.kill()
    shutil.rmtree(daemon.state)
    for partition, offset in offsets.items():
        expire(broker, history.topic, before=offset, partition=int(partition))
    history.weights, history.events = {}, 0
    history.send(500)
    before = history.vectors()
    for _ in range(2):
        assert "--accept-gap" in refusal(daemon.start())
    assert history.vectors() == before
    history.check(daemon.start("--accept-gap"))


def test_a_deleted_output_topic_stops_it_on_a_quiet_stream_and_is_filled_again(broker, history, daemon):
    broker.delete_topic(f"{history.prefix}.embeddings")
    assert "embeddings was deleted" in refusal(daemon)
    history.check(daemon.start())


@pytest.mark.parametrize("has_state", [False, True])
def test_a_daemon_of_another_input_is_refused_and_the_first_goes_on(broker, history, daemon, tmp_path, has_state):
    other = History(broker, seed=1)
    other.send(300)
    stranger = other.daemon(tmp_path / "other")
    if has_state:
        with other.daemon(tmp_path / "other") as earlier:
            earlier.settle(300)
            assert earlier.stop() == 0
    with history.streaming():
        log = refusal(stranger.start("--output", broker.url(history.prefix)))
    assert ("another graph" if has_state else "another input") in log
    history.send(100)
    history.check(daemon)
