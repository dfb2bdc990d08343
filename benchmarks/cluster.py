"""Each Dask worker's peak memory, and the bytes that move, in a cold and a warm solve on a local cluster.

python -m benchmarks.cluster [--nodes N] [--workers 2 4 8] [--memory-limit BYTES]
"""

import argparse
import tempfile
import threading

import numpy as np

from benchmarks.growing import edge_stream
from hoped_solver import hope
from tests.support import graphs
from tests.support.dask_cluster import DaskCluster


class PeakMemory(threading.Thread):
    """Samples each process's resident memory."""

    def __init__(self, processes):
        super().__init__(daemon=True)
        self._processes, self.done = processes, threading.Event()
        self.idle = self.peak = self._sample()
        self.start()

    def run(self):
        while not self.done.wait(0.02):
            self.peak = np.maximum(self.peak, self._sample())

    def _sample(self):
        return np.array([process.memory_info().rss for process in self._processes])


def bytes_between_workers(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def measure(earlier, graph, dim, workers, memory_limit, expected):
    with tempfile.TemporaryDirectory() as folder, DaskCluster(folder, workers, memory_limit) as cluster:
        # Loads the kernels, which are then part of an idle worker.
        hope(graphs.adjacency(np.array([[0, 1]]), 2 * workers), 1, cluster=cluster.address)
        memory = PeakMemory([cluster.scheduler, *cluster.workers])
        embedding, traffic = None, []
        for matrix in (earlier, graph):
            before = bytes_between_workers(cluster.client)
            embedding = hope(matrix, dim, previous=embedding, cluster=cluster.address)
            moved = bytes_between_workers(cluster.client) - before
            traffic.append(f"{embedding.steps} steps of {moved / embedding.steps / 1e6:.0f} MB")
        memory.done.set()
    np.testing.assert_allclose(embedding.singular_values, expected, rtol=1e-3)
    gained = (memory.peak - memory.idle) / 1e6
    print(
        f"{workers} workers: peak {memory.peak[1:].max() / 1e6:.0f} MB, which is {gained[1:].max():.0f} MB above idle "
        f"({gained[1:].sum():.0f} MB on all); scheduler {memory.peak[0] / 1e6:.0f} MB; "
        f"cold {traffic[0]}, warm {traffic[1]}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200_000)
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--workers", nargs="+", type=int, default=[2, 4, 8])
    parser.add_argument("--memory-limit", default=0, help="for each worker, such as 400MB")
    options = parser.parse_args()
    pairs = edge_stream(f"synthetic-{options.nodes}")
    earlier, graph = graphs.adjacency(pairs[: len(pairs) * 999 // 1000]), graphs.adjacency(pairs)
    expected = hope(graph, options.dim).singular_values
    for workers in options.workers:
        measure(earlier, graph, options.dim, workers, options.memory_limit, expected)


if __name__ == "__main__":
    main()
