import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from hoped import Subscriber
from hoped.errors import HopedError
from hoped.subscriber import UnknownNodeError, UnknownTypeError
from tests.support.records import Topics, embedding, message, refresh
from tests.support.topics import expire

EXAMPLE = Path(__file__).parents[2] / "examples" / "usearch_index.py"
TRIANGLE = [
    embedding("ann", [1, 0], [0, 1]),
    embedding("bo/é", [0, 1], [3, 0]),
    embedding("17", [1, 1], [2, 1], provisional=True),
]


@pytest.fixture
def topics(broker):
    with Topics(broker) as topics:
        yield topics


def test_lookups(topics):
    topics.create()
    topics.send(
        *TRIANGLE,
        message("rade", "ann", id="ann", vector=[0.6, 0.8], version=1, table=1),
        message("representatives", "1", table=1, representatives=["17", "bo/é"], version=1),
        message("ambiguity", "ann", id="ann", score=0.7, version=1, split=[["17"], ["bo/é"]]),
        refresh(),
    )
    with Subscriber(topics.url) as graph, Subscriber(topics.url, rade=False, ambiguity=False) as lean:
        graph.wait_until_caught_up(60)
        assert (len(graph), set(graph), graph.version, graph.epoch) == (3, {"ann", "bo/é", "17"}, 1, 1)
        assert graph.last_refresh.approximation_error == 0.5
        assert 17 in graph and graph[17].provisional and graph[17].target.tolist() == [2, 1]
        assert graph.score("ann", "bo/é") == 3
        assert graph.recommend("ann") == [("bo/é", 3), ("17", 2)]
        assert graph.recommend("ann", exclude="bo/é") == graph.recommend("ann", exclude=["bo/é"]) == [("17", 2)]
        assert graph.similar("ann", 1, "source") == [("17", pytest.approx(0.5**0.5))]
        np.testing.assert_allclose(graph.rade("ann"), [0.6, 0.8])
        assert graph.described_by("ann") == [("bo/é", 0.8), ("17", 0.6)]
        assert graph.representatives() == ["17", "bo/é"]
        assert (graph.ambiguity("ann"), graph.split("ann")) == (0.7, (["17"], ["bo/é"]))
        assert graph.most_ambiguous() == [("ann", 0.7)]
        assert graph.get("who") is None
        with pytest.raises(UnknownNodeError, match="who"):
            graph.score("ann", "who")
        lean.wait_until_caught_up(60)
        assert (len(lean), lean.rade("ann"), lean.ambiguity("ann")) == (3, None, None)


def test_rankings_of_one_type(topics):
    topics.create()
    vectors = {"user:1": [1, 0], "user:2": [9, 0], "item:1": [3, 4], "item:2": [-1, 0]}
    topics.send(*(embedding(node, vector, vector) for node, vector in vectors.items()), refresh())
    with Subscriber(topics.url) as graph:
        graph.wait_until_caught_up(60)
        assert graph.recommend("user:1", type="item") == [("item:1", 3), ("item:2", -1)]
        assert graph.similar("user:1", 1, type="item") == [("item:1", pytest.approx(0.6))]
        with pytest.raises(UnknownTypeError, match="'item'"):
            graph.recommend("user:1", type="items")
        with pytest.raises(UnknownNodeError, match="user:2"):
            graph[2]


def test_updates_come_once_with_the_newest_vectors_and_end_at_close(topics):
    topics.create()
    topics.send(*TRIANGLE, refresh())
    with Subscriber(topics.url) as graph:
        graph.wait_until_caught_up(60)
        everything, later = graph.updates(existing=True, timeout=0), graph.updates(timeout=0)
        topics.send(embedding("ann", [5, 5], [0, 0]), message("embeddings", "17"), embedding("ann", [6, 6], [0, 0]))
        graph.wait_until_caught_up(60)
        changed = [(update.id, None if update.source is None else update.source.tolist()) for update in later]
        assert sorted(changed) == [("17", None), ("ann", [6, 6])]
        assert sorted(update.id for update in everything) == ["17", "ann", "bo/é"]

        endless = graph.updates()
        topics.send(embedding("new", [0, 0], [0, 0]))
        assert next(endless).id == "new"
        threading.Timer(0.05, graph.close).start()
        assert list(endless) == []
        with pytest.raises(HopedError, match="closed"):
            graph.wait_until_caught_up()


def test_it_waits_for_missing_topics_and_starts_afresh_when_they_are_created_again(topics):
    with Subscriber(topics.url) as graph:
        while graph.outage is None:
            time.sleep(0.05)
        with pytest.raises(TimeoutError, match=topics.prefix):
            graph.wait_until_caught_up(0.01)
        topics.create()
        graph.wait_until_caught_up(60)
        assert (len(graph), graph.whole) == (0, False)
        topics.send(embedding("old", [1], [1], version=9, epoch=3), refresh(version=9, epoch=3))
        graph.wait_until_caught_up(60)
        assert (list(graph), graph.outage) == (["old"], None)
        topics.delete()
        topics.create()
        topics.send(*TRIANGLE, refresh())
        graph.wait_until_caught_up(60)
        assert (set(graph), graph.version, graph.epoch) == ({"ann", "bo/é", "17"}, 1, 1)


def test_it_does_not_wait_for_a_refresh_record_that_has_expired(broker, topics):
    topics.create()
    topics.send(*TRIANGLE, refresh())
    expire(broker, f"{topics.prefix}.refreshes", before=1)
    with Subscriber(topics.url) as graph:
        graph.wait_until_caught_up(60)
        assert (len(graph), graph.whole, graph.last_refresh) == (3, True, None)


def test_kafka_settings_come_from_the_environment_and_a_fault_reaches_the_caller(topics, monkeypatch, tmp_path):
    monkeypatch.setenv("HOPED_KAFKA_SECURITY_PROTOCOL", "SSL")
    monkeypatch.setenv("HOPED_KAFKA_CA_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(HopedError, match=r"absent\.pem"), Subscriber(topics.url) as graph:
        graph.wait_until_caught_up(60)


def test_the_index_example_follows_the_topic(topics):
    topics.create()
    topics.send(*TRIANGLE, refresh())
    with subprocess.Popen(
        [sys.executable, EXAMPLE, topics.url, "ann"], stdout=subprocess.PIPE, encoding="utf-8"
    ) as example:
        try:
            assert example.stdout.readline() == "ann -> bo/é 17\n"
            topics.send(message("embeddings", "bo/é"), embedding("cy", [0, 0], [9, 0]))
            assert "ann -> cy 17\n" in example.stdout
        finally:
            example.kill()
