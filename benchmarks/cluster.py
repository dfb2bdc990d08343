"""Each Dask worker's peak memory, and the bytes that move, in a cold and a warm solve on a local cluster.

python -m benchmarks.cluster [--nodes N] [--workers 2 4 8] [--memory-limit BYTES]
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
from dask.utils import parse_bytes

from benchmarks.growing import edge_stream
from benchmarks.measuring import timed
from hoped_solver import hope
from tests.support import graphs
from tests.support.dask_cluster import DaskCluster


class PeakMemory(threading.Thread):
    """Samples each process's resident memory, in MB, for as long as they all live."""

    def __init__(self, processes):
        super().__init__(daemon=True)
        self._processes = processes
        self._idle = self.peak = self._sample()
        self.start()

    @property
    def gained(self):
        return self.peak - self._idle

    def run(self):
        with suppress(psutil.NoSuchProcess):
            while True:
                self.peak = np.maximum(self.peak, self._sample())
                time.sleep(0.02)

    def _sample(self):
        return np.array([process.memory_info().rss for process in self._processes]) / 1e6


def bytes_sent(cluster):
    sent = cluster.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total) if cluster else {}
    return sum(sent.values())


def bytes_spilled(cluster):
    totals = cluster.client.run(lambda dask_worker: dict(getattr(dask_worker.data, "cumulative_metrics", {})))
    return sum(total.get(("disk-write", "bytes"), 0) for total in totals.values())


def cold_and_warm(earlier, graph, dim, cluster=None):
    """The warm embedding, and a line on each solve."""
    embedding, lines = None, []
    for name, matrix in (("cold", earlier), ("warm", graph)):
        before = bytes_sent(cluster)
        seconds, embedding = timed(hope, matrix, dim, previous=embedding, cluster=cluster and cluster.address)
        moved = (bytes_sent(cluster) - before) / embedding.steps
        lines.append(f"{name} {seconds:.1f} s, {embedding.steps} steps of {moved / 1e6:.0f} MB")
    assert embedding.converged
    return embedding, "; ".join(lines)


def locally(earlier, graph, dim):
    hope(earlier[:1000, :1000], dim)  # loads the kernels
    memory = PeakMemory([psutil.Process()])
    embedding, solves = cold_and_warm(earlier, graph, dim)
    print(f"local: {memory.gained[0]:.0f} MB above idle; {solves}", flush=True)
    return embedding.singular_values


def on_cluster(earlier, graph, dim, workers, memory_limit):
    with tempfile.TemporaryDirectory() as folder, DaskCluster(folder, workers, memory_limit) as cluster:
        # Loads the kernels, which are then part of an idle worker.
        hope(graphs.adjacency(np.array([[0, 1]]), 2 * workers), 1, cluster=cluster.address)
        memory = PeakMemory([psutil.Process(), cluster.scheduler, *cluster.workers])
        embedding, solves = cold_and_warm(earlier, graph, dim, cluster)
        (caller, scheduler, *gained), peak = memory.gained, memory.peak[2:].max()
        spilled = bytes_spilled(cluster)
    print(
        f"{workers} workers: peak {peak:.0f} MB; above idle {max(gained):.0f} MB, {sum(gained):.0f} MB on all, "
        f"{scheduler:.0f} MB on the scheduler, {caller:.0f} MB here; {spilled / 1e6:.0f} MB spilled; {solves}",
        flush=True,
    )
    assert not memory_limit or 1e6 * peak < parse_bytes(memory_limit), "a worker went over its limit"
    return embedding.singular_values


def in_new_process(work, *arguments):
    """So that no memory is left over from the run before."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--workers", nargs="+", type=int, default=[2, 4, 8])
    parser.add_argument("--memory-limit", default=0, help="for each worker, such as 400MB")
    options = parser.parse_args()
    pairs = edge_stream(f"synthetic-{options.nodes}")
    earlier, graph = graphs.adjacency(pairs[: len(pairs) * 999 // 1000]), graphs.adjacency(pairs)
    expected = in_new_process(locally, earlier, graph, options.dim)
    for workers in options.workers:
        found = in_new_process(on_cluster, earlier, graph, options.dim, workers, options.memory_limit)
        np.testing.assert_allclose(found, expected, rtol=1e-3)


if __name__ == "__main__":
    main()
