"""The speed of the HTTP routes and of the Subscriber, on the HOPE vectors of a synthetic social graph.

python -m benchmarks.queries http FOLDER          # the real daemon; leaves its vectors in FOLDER
python -m benchmarks.queries subscriber FOLDER    # those vectors through a real broker
"""

import argparse
import http.client
import json
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import timed
from hoped import Subscriber
from hoped.kafka.address import KafkaAddress
from hoped.kafka.sink import KafkaSink
from hoped.model.records import EMBEDDINGS, EmbeddingRecord, Message, as_decimals
from hoped.settings import KafkaSettings
from hoped.synthetic import social_graph
from tests.support.broker import Broker
from tests.support.daemon import Daemon, hoped
from tests.support.records import refresh

rng = np.random.default_rng(0)


def report(name, seconds):
    p50, p99, worst = 1000 * np.quantile(seconds, (0.5, 0.99, 1))
    print(f"{name:<44} {len(seconds):>5} calls  p50 {p50:8.3f}  p99 {p99:8.3f}  max {worst:8.3f} ms", flush=True)


def measure(name, call, arguments):
    report(name, [timed(call, argument)[0] for argument in arguments])


class Client:
    """One kept connection. Each call reads the whole answer."""

    def __init__(self, url):
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def __call__(self, path, body=None):
        self._connection.request("POST" if body else "GET", path, body)
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return answer


def measure_routes(ask, ids, hub):
    def paths(template, count):
        return [template.format(*pair) for pair in rng.choice(ids, (count, 2))]

    for name, template, count in (
        ("node", "/v1/nodes/{}", 500),
        ("node with the most neighbours", f"/v1/nodes/{hub}", 10),
        ("recommend, k=10", "/v1/nodes/{}/recommend", 1000),
        ("recommend, k=100", "/v1/nodes/{}/recommend?k=100", 200),
        ("similar, k=10", "/v1/nodes/{}/similar", 30),
        ("score, one pair", "/v1/score?source={}&target={}", 300),
        ("representatives", "/v1/representatives", 100),
        ("ambiguous, k=10", "/v1/ambiguous", 20),
        ("status", "/v1/status", 100),
        ("metrics", "/metrics", 100),
    ):
        measure(name, ask, paths(template, count))
    bodies = [json.dumps({"pairs": rng.choice(ids, (10_000, 2)).tolist()}) for _ in range(10)]
    measure("score, 10,000 pairs", lambda body: ask("/v1/score", body), bodies)
    measure("the page's map, not cached", ask, ["/v1/page/map"])


def measure_refresh(ask, ids, events):
    """Until the refresh, RaDE and ambiguity have all ended."""
    seconds = {"/healthz": [], "/readyz": [], "/v1/nodes/{}/recommend": []}
    started = time.monotonic()
    while (now := json.loads(ask("/v1/status")))["events"] < events or now["pending_events"] or now["publish_backlog"]:
        for path, times in seconds.items():
            times.append(timed(ask, path.format(rng.choice(ids)))[0])
        time.sleep(0.02)
    for path, times in seconds.items():
        report(f"{path} in {time.monotonic() - started:.0f} s of refresh", times)


def over_http(folder, nodes):
    graph = social_graph(nodes, 10 * nodes)
    ids, (old, new) = np.array(graph.ids()), np.split(graph.pairs, [len(graph.pairs) * 999 // 1000])
    names, known = pa.array(ids), ids[: old.max() + 1]
    with tempfile.TemporaryDirectory() as work:
        backfill, stream = Path(work) / "edges.parquet", Path(work) / "edges.jsonl"
        pq.write_table(pa.table({"source": names.take(old[:, 0]), "target": names.take(old[:, 1])}), backfill)
        stream.touch()
        with Daemon(work, "--backfill", backfill, "--input", stream, "--refresh-every", "1s") as daemon:
            status = daemon.settle(timeout=3600)
            print(f"{status['nodes']:,} nodes, {status['edges']:,} edges", flush=True)
            ask = Client(daemon.url)
            measure_routes(ask, known, ids[np.bincount(old.ravel()).argmax()])
            stream.write_text(json.dumps([{"source": source, "target": target} for source, target in ids[new]]) + "\n")
            measure_refresh(ask, known, status["events"] + len(new))
            daemon.process.terminate()
            daemon.ended()
            hoped("export", daemon.state, "--out", folder).check_returncode()


def publish(folder, url):
    sink = KafkaSink(KafkaAddress.parse(url), KafkaSettings())
    sink.open(None)
    sink.claim()
    for batch in pq.ParquetFile(folder / "nodes.parquet").iter_batches(5000, columns=["id", "source", "target"]):
        sides = (as_decimals(batch[side].flatten().to_numpy().reshape(len(batch), -1)) for side in ("source", "target"))
        records = (EmbeddingRecord(*row, 1, 1, False) for row in zip(batch["id"].to_pylist(), *sides, strict=True))
        sink.write([Message(EMBEDDINGS, record.id, msgspec.json.encode(record)) for record in records])
    sink.write([refresh()])
    sink.close()


def subscribe(url):
    with Subscriber(url) as graph:
        seconds, _ = timed(graph.wait_until_caught_up)
        peak, held = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10, psutil.Process().memory_info().rss
        print(f"caught up with {len(graph):,} vectors in {seconds:.1f} s: {len(graph) / seconds:,.0f} a second")
        print(f"the process holds {held / 1e6:,.0f} MB, and held {peak / 1e6:,.0f} MB at its peak")
        ids = rng.choice(list(graph), 2000).tolist()
        measure("get", graph.get, ids)
        measure("score", lambda node: graph.score(node, ids[0]), ids)
        measure("the first search, which sorts by norm", graph.similar, ids[:1])
        measure("recommend, k=10", graph.recommend, ids[:1000])
        measure("similar, k=10", graph.similar, ids[:30])


def through_kafka(folder):
    with tempfile.TemporaryDirectory() as work, Broker(work) as broker:
        # Each in a new process, so that the memory is the Subscriber's alone.
        for step, arguments in ((publish, [folder]), (subscribe, [])):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(step, [*arguments, broker.url("bench")])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["http", "subscriber"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=1_000_000, help="with ten times as many edges")
    options = parser.parse_args()
    if options.part == "http":
        over_http(options.folder, options.nodes)
    else:
        through_kafka(options.folder)


if __name__ == "__main__":
    main()
