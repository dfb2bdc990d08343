"""The daemon's peak memory, and the time that it takes to stop and to restart, through a real broker."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import peak_memory, timed
from hoped.service.memory import peak_bytes
from hoped.settings import Settings
from hoped.synthetic import social_graph
from tests.support import topics
from tests.support.broker import Broker
from tests.support.daemon import Daemon
from tests.support.dask_cluster import DaskCluster
from tests.support.waiting import wait_for

PATIENCE = 3600
ROUNDS = 3


def write_edges(path, ids, pairs):
    names = pa.array(ids)
    pq.write_table(pa.table({"source": names.take(pairs[:, 0]), "target": names.take(pairs[:, 1])}), path)


def restart(daemon, how):
    seconds, _ = timed(lambda: daemon.start().wait_until(lambda status: status["ready"], PATIENCE))
    daemon.settle(timeout=PATIENCE)
    sent = {topic: int(daemon.metric("hoped_published_total", topic=topic)) for topic in ("embeddings", "rade")}
    peak = peak_memory(daemon.process.pid)
    print(f"after {how}: ready in {seconds:.1f} s; sent again {sent}; peak {peak / 1e9:.2f} GB", flush=True)


def measure(folder, broker, nodes, edges, settings):
    graph = social_graph(nodes, edges)
    ids, step = np.array(graph.ids()), edges // 1000
    old, *parts = np.split(graph.pairs, [edges - step * back for back in range(ROUNDS, 0, -1)])
    write_edges(folder / "edges.parquet", ids, old)
    topic = broker.create_topic()
    addresses = (
        "--input",
        broker.url(topic),
        "--output",
        broker.url(f"{topic}-out"),
        "--backfill",
        folder / "edges.parquet",
    )
    variables = {f"HOPED_{name.upper()}": str(value) for name, value in settings.items()}
    events, started = len(old), time.perf_counter()

    def send(pairs):
        arrays = np.array_split(ids[pairs], len(pairs) // 500 + 1)
        topics.produce(broker, topic, [[{"source": a, "target": b} for a, b in array.tolist()] for array in arrays])
        return len(pairs)

    with Daemon(folder, *addresses, "--refresh-every", "2s", "--checkpoint-every", "20s", env=variables) as daemon:
        daemon.wait_until(lambda status: status["ready"], PATIENCE)
        ready = time.perf_counter() - started
        daemon.settle(timeout=PATIENCE)
        print(
            f"first start: ready in {ready:.1f} s, all published in {time.perf_counter() - started:.1f} s", flush=True
        )
        # The second part comes while the first is analysed, so that the two stages' peaks can meet.
        for part in parts[:-1]:
            events += send(part)
            daemon.wait_until(lambda status, n=events: status["events"] - status["pending_events"] == n, PATIENCE)
        daemon.settle(events, PATIENCE)
        wait_for(lambda: daemon.metric("hoped_checkpoint_age_seconds") == 0, timeout=PATIENCE)
        forecast = peak_bytes(nodes, edges, Settings(**settings))
        size, took = (daemon.metric(f"hoped_checkpoint_{name}") for name in ("size_bytes", "duration_seconds"))
        print(f"peak {peak_memory(daemon.process.pid) / 1e9:.2f} GB, forecast {forecast / 1e9:.2f} GB")
        print(f"a checkpoint has {size / 1e9:.2f} GB and takes {took:.1f} s", flush=True)
        events += send(parts[-1])
        daemon.wait_until(lambda status: status["events"] == events)
        daemon.kill()
        restart(daemon, "kill -9 with 0.1% of the edges unsaved")
        print(f"SIGTERM ends it in {timed(daemon.stop)[0]:.1f} s")
        restart(daemon, "SIGTERM")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--plain", action="store_true", help="without RaDE and ambiguity")
    parser.add_argument("--workers", type=int, help="solve on a local Dask cluster of so many")
    options = parser.parse_args()
    settings = {"dim": options.dim, "rade": not options.plain, "ambiguity": not options.plain}
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "broker") as broker, ExitStack() as stack:
        if options.workers:
            settings["cluster"] = stack.enter_context(DaskCluster(folder, options.workers)).address
        measure(Path(folder), broker, options.nodes, options.edges, settings)


if __name__ == "__main__":
    main()
