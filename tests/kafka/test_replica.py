"""What the real daemon publishes, as a replica, a Subscriber and Kafka's Java consumer see it."""

import json
import re
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from hoped import Subscriber
from hoped.kafka.address import KafkaAddress
from hoped.kafka.sink import KafkaSink
from hoped.publish import outbox
from hoped.settings import KafkaSettings
from hoped.synthetic import social_graph
from tests.support.broker import java, unique_name
from tests.support.daemon import HOPED, Daemon, hoped
from tests.support.promises import assert_in_step
from tests.support.records import Topics, embedding, refresh
from tests.support.rig import Rig, people
from tests.support.topics import consume
from tests.support.waiting import wait_for

GRAPH = social_graph(200, 1500)
IDS = ["a/é", *GRAPH.ids()[1:]]
ERASED = IDS[3]
FIELDS = {
    "embeddings": {"id", "source", "target", "version", "epoch", "provisional", "in_degree", "trend", "series"},
    "rade": {"id", "vector", "version", "table"},
    "ambiguity": {"id", "score", "version"},
    "representatives": {"table", "representatives", "version"},
}


@contextmanager
def replica(url, folder, *options):
    with (folder / "replica.log").open("w") as log:
        process = subprocess.Popen([HOPED, "serve", url, "--listen", "127.0.0.1:0", *options], stdout=log, stderr=log)
    try:
        address = wait_for(lambda: re.search(r"http://[\d.]+:\d+", (folder / "replica.log").read_text()), "HTTP")[0]
        with httpx.Client(base_url=address, timeout=30) as client:
            yield client
            process.send_signal(signal.SIGTERM)
            assert process.wait(10) == 0
    finally:
        process.kill()
        process.wait()


def stored(broker, topic):
    """The values that the topic's one partition still holds, by key."""
    consumer = KafkaConsumer(bootstrap_servers=broker.address, auto_offset_reset="earliest")
    consumer.assign([partition := TopicPartition(topic, 0)])
    end, values = consumer.end_offsets([partition])[partition], {}
    while consumer.position(partition) < end:
        for record in consumer.poll(100).get(partition, []):
            values.setdefault(record.key.decode(), []).append(record.value)
    consumer.close()
    return values


@pytest.fixture(scope="module")
def published(broker, tmp_path_factory):
    """A settled daemon and its prefix, after an erase, and after Kafka has compacted its embeddings."""
    prefix, edges = unique_name(), broker.create_topic()
    compaction = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    embeddings = broker.create_topic(f"{prefix}.embeddings", configs=compaction)
    options = ["--input", broker.url(edges), "--output", broker.url(prefix), "--dim", 8, "--refresh-every", "300ms"]
    producer = KafkaProducer(bootstrap_servers=broker.address)
    with Daemon(tmp_path_factory.mktemp("daemon"), *options) as daemon:
        sent = 0

        def send(events):
            nonlocal sent
            producer.send(edges, json.dumps(events).encode()).get(60)
            daemon.settle(sent := sent + len(events))

        def is_compacted():
            send([{"source": f"filler-{sent}", "target": IDS[1]}])  # a segment rolls only on an append
            return stored(broker, embeddings)[ERASED] == [None]

        for part in np.array_split(GRAPH.pairs, 3):
            send([{"source": IDS[source], "target": IDS[target]} for source, target in part])
        assert len(stored(broker, embeddings)[ERASED]) >= 1
        send([{"op": "erase", "node": ERASED}])
        wait_for(is_compacted, "compaction")
        producer.close()
        yield daemon, prefix


def test_the_java_consumer_and_a_subscriber_read_the_same_compacted_topics(broker, published):
    daemon, prefix = published
    count = sum(len(consume(broker, f"{prefix}.{kind}")) for kind in FIELDS)
    consumer = java(
        "org.apache.kafka.tools.consumer.ConsoleConsumer",
        *("--bootstrap-server", broker.address, "--include", rf"{prefix}\.({'|'.join(FIELDS)})", "--from-beginning"),
        *("--isolation-level", "read_committed", "--property", "print.key=true", "--timeout-ms", 30_000),
        *("--max-messages", count),
    )
    consumer.insert(1, "-Dstdout.encoding=UTF-8")
    lines = subprocess.run(consumer, capture_output=True, encoding="utf-8", check=True).stdout.splitlines()
    topics = {topic: {} for topic in FIELDS}
    for key, value in (line.split("\t") for line in lines if "\t" in line):
        if record := json.loads(value):
            (topic,) = (topic for topic, fields in FIELDS.items() if fields == record.keys() - {"split"})
            assert key == str(record.get("id", record.get("table")))
            topics[topic][key] = record

    with Subscriber(broker.url(prefix)) as graph:
        graph.wait_until_caught_up(60)
        assert set(graph) == set(topics["embeddings"]) >= set(IDS) - {ERASED}
        assert ERASED not in graph and len(graph) == daemon.status()["nodes"]
        for node, record in topics["embeddings"].items():
            np.testing.assert_array_equal(graph[node][1:3], np.float32([record["source"], record["target"]]))
            np.testing.assert_array_equal(graph.rade(node), np.float32(topics["rade"][node]["vector"]))
            assert str(topics["rade"][node]["table"]) in topics["representatives"]
            assert graph.ambiguity(node) == pytest.approx(topics["ambiguity"][node]["score"])


def test_a_replica_answers_as_the_daemon_does(broker, published, tmp_path):
    daemon, prefix = published
    with replica(broker.url(prefix), tmp_path) as client:
        wait_for(lambda: client.get("/readyz").status_code == 200)
        status, own_status = client.get("/v1/status").json(), daemon.status()
        for name in ("nodes", "edges", "version", "epoch", "dim", "approximation_error", "singular_values"):
            assert status[name] == own_status[name], name
        node, own = client.get("/v1/nodes/a%2F%C3%A9").json(), daemon.node("a/é")
        for side in ("source", "target", "rade"):
            assert np.linalg.norm(np.subtract(node[side], own[side])) <= 0.25 * np.linalg.norm(own[side])
        assert client.get(f"/v1/nodes/{ERASED}").status_code == 404
        assert client.get("/v1/representatives").json() == daemon.get("/v1/representatives").json()
        top = client.get("/v1/ambiguous", params={"k": 1}).json()["results"][0]
        assert sorted(sum(top["split"], [])) == sorted(sum(daemon.node(top["id"])["split"], []))  # noqa: RUF017

        known = [IDS[target] for source, target in GRAPH.pairs if source == 0]
        answer = client.post("/v1/nodes/a%2F%C3%A9/recommend", json={"k": 3, "exclude": known}).json()
        own_best = {match["id"] for match in daemon.get("/v1/nodes/a%2F%C3%A9/recommend", k=8).json()["results"]}
        assert answer["known_edges_excluded"] is False
        assert len({match["id"] for match in answer["results"]} & own_best) == 3
        assert len(client.get("/v1/page/map").json()["nodes"]) > 150
        metrics = {family.name: family for family in text_string_to_metric_families(client.get("/metrics").text)}
        assert metrics["hoped_replica_nodes"].samples[0].value == status["nodes"]


def test_the_daemon_a_replica_and_a_subscriber_rank_alike_under_a_trend(broker, tmp_path):
    prefix, edges = unique_name(), broker.create_topic()
    events = [{"source": IDS[a], "target": IDS[b], "time": 1.6e9 + 600 * at} for at, (a, b) in enumerate(GRAPH.pairs)]
    producer = KafkaProducer(bootstrap_servers=broker.address)
    producer.send(edges, json.dumps(events).encode()).get(60)
    producer.close()
    options = ["--input", broker.url(edges), "--output", url := broker.url(prefix), "--dim", 8, "--trend", "1d"]
    with Daemon(tmp_path, *options) as daemon, replica(url, tmp_path, "--trend", "1d") as client:
        daemon.settle(len(events))
        wait_for(lambda: client.get("/v1/status").json()["edges"])
        with Subscriber(url, trend="1d") as graph, Subscriber(url, trend="off") as plain:
            graph.wait_until_caught_up(60)
            plain.wait_until_caught_up(60)
            wait_for(lambda: client.get("/v1/status").json()["nodes"] == len(graph))
            for row in range(1, 20):
                route, known = f"/v1/nodes/{IDS[row]}/recommend", [IDS[b] for a, b in GRAPH.pairs if a == row]
                own, copied = daemon.get(route).json(), client.post(route, json={"exclude": known}).json()
                found = graph.recommend(IDS[row], exclude=known)
                assert own["ranked_by"] == copied["ranked_by"] == found.ranked_by == "vectors-and-trend"
                for answer in (own, copied):
                    scores = {match["id"]: match["score"] for match in answer["results"]}
                    assert scores == pytest.approx(dict(found), rel=1e-4)
                assert list(dict(plain.recommend(IDS[row], exclude=known))) != list(dict(found))


def test_a_replica_serves_only_whole_epochs_of_the_first_releases_topics(broker, tmp_path):
    with Topics(broker) as topics, replica(topics.url, tmp_path) as client:

        def wait_for_readiness(text):
            wait_for(lambda: text in client.get("/readyz").text, text, timeout=60)
            assert client.get("/healthz").status_code == 200

        wait_for_readiness(topics.prefix)
        topics.create()
        wait_for_readiness("no vectors")
        topics.send(embedding("a", [1], [1]))
        wait_for_readiness("still arriving")
        assert client.get("/v1/score?source=a&target=b").status_code == 503
        topics.send(embedding("b", [2], [2]), refresh())
        wait_for_readiness("ok\n")
        topics.send(embedding("a", [1, 1], [1, 1], version=2, epoch=2))
        wait_for(lambda: "hoped_replica_records_total 4.0" in client.get("/metrics").text)
        wait_for_readiness("ok\n")
        assert client.get("/v1/score?source=a&target=b").json()["score"] == 2
        topics.send(embedding("b", [2, 2], [2, 2], version=2, epoch=2), refresh(version=2, epoch=2))
        wait_for(lambda: client.get("/v1/status").json()["epoch"] == 2)
        assert client.get("/v1/score?source=a&target=b").json()["score"] == 4


def test_readers_show_only_whole_vectors_in_a_fill_a_rescaling_and_a_new_epoch(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "BUSY_SHARE", 40)
    monkeypatch.setattr(outbox, "QUIET_SHARE", 40)
    url, askers = broker.url(prefix := unique_name()), ["n0", "n70", "n149"]
    broker.create_topic(f"{prefix}.embeddings", partitions=3, configs={"cleanup.policy": "compact"})
    sink = KafkaSink(KafkaAddress.parse(url), KafkaSettings())
    rig = Rig(tmp_path / "state", sink=sink, proximity="katz", rade=False, ambiguity=False)

    def send(writes=100):
        """Returns once the replica has read what was sent."""
        while writes and rig.daemon.publisher.write_once():
            writes -= 1
        sent = sum(len(consume(broker, f"{prefix}.{kind}")) for kind in ("embeddings", "refreshes"))
        wait_for(lambda: f"hoped_replica_records_total {sent}.0" in client.get("/metrics").text)

    def restart(**settings):
        rig.daemon.publisher.close()
        rig.sink = KafkaSink(KafkaAddress.parse(url), KafkaSettings())
        rig.restart(**settings)

    def assert_waits(reader):
        def cause():
            with pytest.raises(TimeoutError) as raised:
                reader.wait_until_caught_up(0.2)
            return str(raised.value)

        wait_for(lambda: "still arriving" in cause())

    def rankings():
        assert client.get("/readyz").status_code == 200
        answers = (client.get(f"/v1/nodes/{node}/recommend").json()["results"] for node in askers)
        served = [[(match["id"], match["score"]) for match in answer] for answer in answers]
        assert served == [graph.recommend(node) for node in askers]
        return served

    def finish():
        send()
        graph.wait_until_caught_up(60)
        version = rig.engine.state.version
        wait_for(lambda: (status := client.get("/v1/status").json())["ready"] and status["version"] == version)
        assert_in_step({node: graph[node]._asdict() for node in graph}, rig.own())
        return rankings()

    with replica(url, tmp_path) as client, Subscriber(url) as graph, ExitStack() as stack:
        stack.callback(lambda: rig.daemon.publisher.close())
        rig.apply(people())
        for interrupt in (restart, lambda: None):
            rig.refresh()
            send(writes=1)
            assert_waits(graph)
            assert not graph.whole and client.get("/readyz").status_code == 503
            assert client.get("/v1/nodes/n149").status_code == 503
            interrupt()
        old = finish()
        for change in (lambda: rig.apply([("heavy", "load")], weight=100), lambda: restart(dim=4)):
            change()
            rig.refresh()
            send(writes=2)
            with Subscriber(url) as latecomer:
                assert_waits(graph)
                assert_waits(latecomer)
                assert graph.whole and not latecomer.whole and rankings() == old
                assert old != (old := finish())
                latecomer.wait_until_caught_up(60)
                assert [latecomer.recommend(node) for node in askers] == old


def test_a_replica_that_cannot_read_stops_with_the_cause(broker, tmp_path):
    security = {"HOPED_KAFKA_SECURITY_PROTOCOL": "SSL", "HOPED_KAFKA_CA_FILE": str(tmp_path / "absent.pem")}
    ended = hoped("serve", broker.url("any"), "--listen", "127.0.0.1:0", env=security)
    assert ended.returncode and "absent.pem" in ended.stderr and "Traceback" not in ended.stderr


def test_a_replica_that_has_not_loaded_calls_no_node_unknown(broker, tmp_path):
    with replica(broker.url(unique_name()), tmp_path) as client:
        assert client.get("/v1/nodes/ann").status_code == 503
        assert client.post("/v1/score", json={"pairs": [["ann", "bo"]]}).status_code == 503
        assert "in the body" in client.post("/v1/nodes/ann/recommend?k=2", json={}).json()["detail"]


def test_a_replica_ranks_one_type_without_being_told_of_any(broker, tmp_path):
    vectors = {"user:1": [1, 0], "user:2": [9, 0], "item:1": [3, 4]}
    with Topics(broker) as topics:
        topics.create()
        topics.send(*(embedding(node, vector, vector) for node, vector in vectors.items()), refresh())
        with replica(topics.url, tmp_path) as client:
            wait_for(lambda: client.get("/readyz").status_code == 200)
            for route in "recommend", "similar":
                answer = client.get(f"/v1/nodes/user:1/{route}?type=item").json()
                assert [match["id"] for match in answer["results"]] == ["item:1"]
                assert client.get(f"/v1/nodes/user:1/{route}?type=items").status_code == 422
            assert "'user:2'" in client.get("/v1/nodes/2").json()["detail"]
