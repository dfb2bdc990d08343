"""One of three brokers is killed or frozen."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hoped.commands.send import send
from hoped.kafka.address import KafkaAddress
from hoped.kafka.reader import OutputReader
from hoped.model.records import EMBEDDINGS
from hoped.model.retry import Retry
from hoped.settings import KafkaSettings, Settings
from tests.support.broker import ThreeBrokers
from tests.support.history import History
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with ThreeBrokers(tmp_path_factory.mktemp("three")) as running:
        yield running


def send_new_edges(history, path, count):
    """At a rate that leaves time for a fault. Returns their weights."""
    edges = {(f"{path.stem}{index % 40}", f"n{index % 31}"): 1.0 for index in range(count)}
    path.write_text("".join(f"{source},{target}\n" for source, target in edges))
    send(path, KafkaAddress.parse(history.broker.url(history.topic)), Settings(), rate=150)
    return edges


def catch_up(reader, copy):
    reader.catch_up()
    while not reader.caught_up:
        copy |= {message.key: message.value for message in Retry("reading")(lambda: reader.poll(0.1))}
    return {key: json.loads(value) for key, value in copy.items() if value}


@pytest.mark.parametrize(("fault", "role"), [("freeze", "output"), ("kill", "transactions")])
def test_sender_daemon_and_reader_go_on_without_one_and_lose_nothing(brokers, tmp_path, fault, role):
    history, copy = History(brokers), {}  # each broker leads a partition of its topic
    history.send(1000)
    reader = OutputReader(KafkaAddress.parse(brokers.url(history.prefix)), KafkaSettings(), [EMBEDDINGS])
    with history.daemon(tmp_path) as daemon, closing(reader), ThreadPoolExecutor() as pool:
        version = daemon.settle(history.events)["version"]
        catch_up(reader, copy)
        node = brokers.leader(f"{history.prefix}.embeddings" if role == "output" else "__transaction_state")
        sending = pool.submit(send_new_edges, history, tmp_path / "before.csv", 600)
        wait_for(lambda: daemon.status()["version"] > version or sending.done())
        with brokers.outage(fault, node):
            late = pool.submit(send_new_edges, history, tmp_path / "after.csv", 20)  # before the cluster has noticed
            catch_up(reader, copy)
            history.weights |= sending.result() | late.result()
            history.events += 620
            history.check(daemon)
        history.send(100)
        history.check(daemon)
        assert (catch_up(reader, copy), reader.restarts) == (history.vectors(), 0)
        history.check_saved(daemon)
