"""The main job, from end to end."""

import json
import subprocess
import time

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, svds

from tests.support import graphs
from tests.support.broker import unique_name
from tests.support.daemon import HOPED, Daemon, hoped
from tests.support.history import saved_weights
from tests.support.promises import sides
from tests.support.topics import consume, produce, table, values
from tests.support.waiting import wait_for


def katz(adjacency, beta):
    """S = βA + (βA)² + …, summed until the terms vanish."""

    def series(matrix):
        def apply(block):
            term = total = matrix @ block
            while np.linalg.norm(term) > 1e-7 * np.linalg.norm(total):
                term = matrix @ term
                total = total + term
            return total

        return apply

    scaled = beta * adjacency.astype(np.float64)
    forward, backward = series(scaled), series(sp.csr_array(scaled.T))
    return LinearOperator(scaled.shape, forward, backward, forward, np.float64, backward)


def test_mathoverflow_is_factorised_as_it_streams_in(broker, tmp_path):
    rows = graphs.rows("mathoverflow").astype(np.int64)
    pairs = rows[np.argsort(rows[:, 2], kind="stable"), :2]
    topic, prefix = broker.create_topic(partitions=3), unique_name()
    addresses = "--input", broker.url(topic), "--output", broker.url(prefix)
    ends = [len(pairs) - 1000, len(pairs) - 500, len(pairs)]

    def send(start, end):
        np.savetxt(tmp_path / "part.txt", pairs[start:end], fmt="%d")
        sent = hoped("send", tmp_path / "part.txt", broker.url(topic))
        assert sent.returncode == 0, sent.stderr

    send(0, ends[0] - 100_000)
    with Daemon(tmp_path, *addresses, "--proximity", "katz", "--refresh-every", "3s") as daemon:
        for start, end in zip([ends[0] - 100_000, *ends], ends, strict=False):
            daemon.settle(start)
            send(start, end)
        status = daemon.settle(len(pairs))
        exported_error = daemon.metric("hoped_approximation_error_ratio")
        assert daemon.metric("hoped_update_latency_seconds_count") > 0

    numbered, ids = graphs.numbered(pairs)
    adjacency = graphs.adjacency(numbered)
    refreshes = values(broker, f"{prefix}.refreshes")
    cold, last = refreshes[0], refreshes[-1]
    assert (last["nodes"], last["edges"], last["version"]) == (len(ids), adjacency.nnz, status["version"])
    assert sum(last["offsets"].values()) == len(pairs)
    after_small_batches = [record for record in refreshes if sum(record["offsets"].values()) > ends[0]]
    assert not cold["warm"]
    assert len(after_small_batches) >= 2
    assert all(record["warm"] and record["steps"] < cold["steps"] for record in after_small_batches)

    proximity = katz(adjacency, last["beta"])
    exact = np.sort(svds(proximity, 64, tol=1e-6, return_singular_vectors=False, rng=0))[::-1]
    np.testing.assert_allclose(last["singular_values"], exact, rtol=1e-3)

    vectors = table(consume(broker, f"{prefix}.embeddings"))
    assert vectors.keys() == set(map(str, ids))
    source, target = sides(vectors, ids.astype(str).tolist())
    probes = np.random.default_rng(0).standard_normal((len(ids), 512))
    seen = proximity @ probes
    missed = np.linalg.norm(seen - source @ (target.T @ probes))
    assert abs(exported_error - missed / np.linalg.norm(seen)) < 0.02
    best_possible = np.sqrt(1 - np.sum(exact**2) / np.mean(np.sum(seen**2, axis=0)))
    assert abs(exported_error - best_possible) < 0.02


def change(op, before=None, after=None):
    """A record as Debezium writes it with the JSON converter's schemas on."""
    source = {"connector": "postgresql", "table": "follows", "ts_ms": 1700000000000}
    return {"schema": {"type": "struct"}, "payload": {"op": op, "before": before, "after": after, "source": source}}


def test_a_debezium_topic_with_bad_records_between_the_good(broker, tmp_path):
    topic, prefix = broker.create_topic(configs={"compression.type": "zstd"}), unique_name()
    rows = [{"id": index, "follower": index, "followee": index + 1} for index in range(4)]
    records = [
        *(change("r", after=row) for row in rows[:2]),
        b"\xff{broken",
        *(change("c", after=row) for row in rows[2:]),
        change("d", before=rows[0]),
        None,
        change("d", before={"id": 1}),
        change("u", before=rows[3], after=rows[3] | {"followee": 9}),
    ]
    produce(broker, topic, records, key=b"row")
    fields = {"HOPED_FIELDS_ENVELOPE": "debezium", "HOPED_FIELDS_SOURCE": "follower", "HOPED_FIELDS_TARGET": "followee"}
    with Daemon(tmp_path, "--input", broker.url(topic), "--output", broker.url(prefix), env=fields) as daemon:
        daemon.settle()
        assert daemon.stop() == 0
    assert saved_weights(daemon).keys() == {("1", "2"), ("2", "3"), ("3", "9")}
    assert table(consume(broker, f"{prefix}.embeddings")).keys() == {"1", "2", "3", "9"}
    broken, keyless = values(broker, f"{prefix}.rejected")
    assert broken["position"] == {"topic": topic, "partition": 0, "offset": 2}
    assert "replica identity" in keyless["reason"].lower()


def test_an_erase_reaches_across_partitions_and_watch_shows_it(broker, tmp_path):
    topic, prefix, now = broker.create_topic(partitions=3), unique_name(), int(time.time() * 1000)
    ring = [{"source": f"n{index}", "target": f"n{(index + 1) % 9}"} for index in range(9)]
    for partition in range(3):
        edges = [*ring[partition::3], {"source": "ann", "target": f"n{partition}"}]
        produce(broker, topic, edges, partition, timestamp_ms=now - 3000)
    addresses = "--input", broker.url(topic), "--output", broker.url(prefix)
    printed = tmp_path / "watch.jsonl"
    with (
        printed.open("w") as output,
        subprocess.Popen([HOPED, "watch", broker.url(prefix), "--from-start", "--json"], stdout=output) as watcher,
    ):
        try:
            with Daemon(tmp_path, *addresses, "--refresh-every", "300ms") as daemon:
                daemon.settle(12)
                produce(broker, topic, [{"op": "erase", "node": "ann"}], 0, timestamp_ms=now - 1000)
                daemon.settle(13)
                assert daemon.stop() == 0
                produce(broker, topic, [{"source": "n5", "target": "ann"}], 1, timestamp_ms=now - 2000)
                assert daemon.start().settle(14)["edges"] == 9
                for kind in ("embeddings", "rade", "ambiguity"):
                    assert "ann" not in table(consume(broker, f"{prefix}.{kind}"))
                assert "ann" not in str(table(consume(broker, f"{prefix}.representatives")))

                produce(broker, topic, [{"source": "n5", "target": "ann"}], 2, timestamp_ms=now + 60_000)
                assert daemon.settle(15)["edges"] == 10
            tombstone = {"topic": "embeddings", "key": "ann", "value": None}
            wait_for(lambda: tombstone in map(json.loads, printed.read_text().split("\n")[:-1]), "the tombstone")
        finally:
            watcher.terminate()
