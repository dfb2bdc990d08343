"""From producing an edge to a Subscriber that holds its vectors, through a real broker, with refreshes running.

The clock runs for each edge that brings a new node, since only then is it certain which update answers the edge. It
starts when the edge is due, so a producer that falls behind counts too.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import peak_memory
from hoped import Subscriber
from hoped.synthetic import social_graph
from tests.support.broker import Broker
from tests.support.daemon import Daemon
from tests.support.topics import encoded, producer, values

RATE = 1000
LINGER = 0.004  # with the producer's own millisecond, the 5 ms that Java's producer waits by default
PATIENCE = 1800
STOCK_CLEANER = {"log.cleaner.backoff.ms": 15_000, "log.cleaner.dedupe.buffer.size": 128 << 20}


def write_backfill(path, nodes, count):
    """Save a graph of `nodes` nodes. Returns its next `count` edges, and which of them brings each new node."""
    graph = social_graph(nodes + count, 10 * (nodes + count))
    ids = pa.array(graph.ids())
    rows, first = np.unique(graph.pairs.ravel(), return_index=True)
    arrives = first // 2
    cut = np.sort(arrives)[nodes - 1] + 1
    pq.write_table(pa.table({"source": ids.take(graph.pairs[:cut, 0]), "target": ids.take(graph.pairs[:cut, 1])}), path)
    edges = [[ids[row].as_py() for row in pair] for pair in graph.pairs[cut : cut + count].tolist()]
    new = (cut <= arrives) & (arrives < cut + count)
    return edges, dict(zip(ids.take(rows[new]).to_pylist(), (arrives[new] - cut).tolist(), strict=True))


def produce_steadily(address, edges, starts):
    with producer(SimpleNamespace(address=address), linger_ms=1) as client:
        client.partitions_for("edges")
        client.send("connect", b"").get(30)
        starts.put(start := time.monotonic() + 0.1)
        for index, (source, target) in enumerate(edges):
            if (early := start + index / RATE - time.monotonic()) > 0:
                time.sleep(early + LINGER)
            client.send("edges", encoded({"source": source, "target": target}))


def measure(broker, subscriber, edges, newcomers):
    """For each new node, when its edge was due and how long its vectors took."""
    awaited, timed = dict(newcomers), []
    broker.create_topic("connect")
    updates = subscriber.updates(timeout=60)
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=produce_steadily, args=(broker.address, edges, starts := context.Queue()))
    process.start()
    start = starts.get(timeout=60)
    for update in updates:
        if (index := awaited.pop(update.id, None)) is not None:
            timed.append((index / RATE, time.monotonic() - start - index / RATE))
        if not awaited:
            break
    process.join()
    assert not awaited, f"{len(awaited)} new nodes never arrived"
    return np.array(timed)


def published(daemon):
    return {
        kind: int(daemon.metric("hoped_published_total", topic=kind)) for kind in ("embeddings", "rade", "ambiguity")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--refresh-every", default="30s")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        Broker((folder := Path(name)) / "broker", settings=STOCK_CLEANER) as broker,
    ):
        edges, newcomers = write_backfill(folder / "edges.parquet", arguments.nodes, arguments.seconds * RATE)
        options = "--input", broker.url(broker.create_topic("edges")), "--output", broker.url("out")
        options += "--backfill", folder / "edges.parquet", "--refresh-every", arguments.refresh_every
        began = time.monotonic()
        with Daemon(folder, *options) as daemon, Subscriber(broker.url("out")) as subscriber:
            status = daemon.settle(timeout=PATIENCE)
            subscriber.wait_until_caught_up(PATIENCE)
            print(
                f"{status['nodes']:,} nodes and {status['edges']:,} edges held after {time.monotonic() - began:.0f} s"
            )
            before = published(daemon)
            timed = measure(broker, subscriber, edges, newcomers)
            sent = {kind: count - before[kind] for kind, count in published(daemon).items()}
            status, log = daemon.status(), daemon.log
            peak = peak_memory(daemon.process.pid)
        refreshes = values(broker, "out.refreshes")[1:]
    print(log)
    for second in range(0, arguments.seconds, 10):
        part = timed[(second <= timed[:, 0]) & (timed[:, 0] < second + 10), 1] * 1000
        print(f"from {second:3} s: p50 {np.median(part):4.0f} ms, max {part.max():5.0f} ms")
    median, p99, most = np.percentile(timed[:, 1], [50, 99, 100]) * 1000
    print(f"{len(timed):,} of {len(edges):,} edges timed: p50 {median:.0f} ms, p99 {p99:.0f} ms, max {most:.0f} ms")
    print(f"{status['version'] - 1} refreshes; nodes sent again: {[record['moved'] for record in refreshes]}")
    print(f"records published while timing: {sent}")
    print(f"backlog at the end: at most {status['publish_backlog']:,}; the daemon's peak memory: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
