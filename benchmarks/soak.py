"""Inserts and deletes under a window, with queries, for half an hour: does anything grow, and is the end right?"""

import argparse
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measuring import print_row
from hoped_solver import BalancedKatz, approximation_error, hope
from tests.support import graphs, topics
from tests.support.broker import Broker
from tests.support.daemon import Daemon

PARTITIONS, TICK, PER_TICK, WINDOW = 3, 0.1, 50, 120
NEW_NODES_A_SECOND, NODES_AT_A_TIME = 40, 5000
ROUTES = "/v1/nodes/{}", "/v1/nodes/{}/recommend", "/v1/nodes/{}/similar", "/v1/ambiguous", "/metrics"


class Stream:
    """Edges in a drifting crowd, so that ids keep coming and going. It keeps its own copy of the graph."""

    def __init__(self, broker):
        self.topic, self._producer = broker.create_topic(partitions=PARTITIONS), topics.producer(broker, linger_ms=5)
        self._rng, self._recent = np.random.default_rng(0), deque(maxlen=20_000)
        self.last_added, self.events = {}, 0

    def nodes(self, now, count):
        offsets = (NODES_AT_A_TIME * self._rng.random(count) ** 2).astype(int)
        return (int(NEW_NODES_A_SECOND * now) + NODES_AT_A_TIME - offsets).tolist()

    def tick(self, now):
        for pair in zip(self.nodes(now, PER_TICK), self.nodes(now, PER_TICK), strict=True):
            deleting = bool(self._recent) and self._rng.random() < 0.2
            self.send(self._recent[self._rng.integers(len(self._recent))] if deleting else pair, now, deleting)

    def send(self, pair, now, deleting=False):
        event = {"op": "delete" if deleting else "add", "source": pair[0], "target": pair[1], "time": 1.7e9 + now}
        self._producer.send(self.topic, topics.encoded(event), partition=sum(pair) % PARTITIONS)
        self.events += 1
        if deleting:
            self.last_added.pop(pair, None)
        else:
            self.last_added[pair] = now
            self._recent.append(pair)

    def end(self, now):
        """Bring every partition's clock to `now`, and return the edges that are left."""
        for node in range(PARTITIONS):
            self.send((0, node), now)
        self._producer.close()
        return np.array([pair for pair, added in self.last_added.items() if added >= now - WINDOW])


def soak(folder, broker, minutes):
    stream = Stream(broker)
    addresses = "--input", broker.url(stream.topic), "--output", broker.url("soak")
    with Daemon(folder, *addresses, "--window", WINDOW, "--refresh-every", "10s", "--checkpoint-every", "1m") as daemon:
        process, started, ticks = psutil.Process(daemon.process.pid), time.monotonic(), round(minutes * 60 / TICK)
        print_row("Minute", "Nodes", "Edges", "Version", "Mean MB", "Most MB", "Threads", "Open files")
        memory = []
        for tick in range(1, ticks + 1):
            time.sleep(max(0, started + tick * TICK - time.monotonic()))
            stream.tick(now := tick * TICK)
            assert daemon.get(ROUTES[tick % len(ROUTES)].format(*stream.nodes(now, 1))).status_code in (200, 404)
            memory.append(process.memory_info().rss >> 20)
            if tick % (ticks // 10) == 0:
                sizes = (daemon.status()[name] for name in ("nodes", "edges", "version"))
                usage = int(np.mean(memory)), max(memory), process.num_threads(), process.num_fds()
                print_row(round(now / 60), *sizes, *usage)
                memory = []
        edges = stream.end(ticks * TICK + TICK / 2)
        status = daemon.settle(stream.events)
        failures = daemon.metric("hoped_refresh_failures_total")
    matrix = graphs.adjacency(graphs.numbered(edges)[0])
    cold = hope(matrix, proximity=BalancedKatz())
    gap = np.abs(status["singular_values"] / cold.singular_values - 1).max()
    print(f"{stream.events:,} events, {failures:.0f} failed refreshes")
    print(f"{status['edges']:,} edges, and {matrix.nnz:,} in the model")
    print(f"singular values within {gap:.1e} of a cold solve's")
    print(f"error {status['approximation_error']:.4f}, cold {approximation_error(matrix, cold):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "broker") as broker:
        soak(folder, broker, parser.parse_args().minutes)


if __name__ == "__main__":
    main()
