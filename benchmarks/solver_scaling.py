"""How the solver's time and memory grow with the graph, and its kernels' rates beside the memory's bandwidth.

python -m benchmarks.solver_scaling [NODES ...] [--proximity NAME]
"""

import argparse
import multiprocessing
import time
from functools import partial

import numpy as np

from benchmarks.growing import edge_stream
from benchmarks.measuring import median_time, peak_memory, timed
from hoped_solver import approximation_error, hope
from hoped_solver.kernels.threads import in_parallel, thread_count
from hoped_solver.proximity import proximity_named
from hoped_solver.spaces.local import LocalSpace
from tests.support import graphs


def solve(earlier, graph, name):
    """Runs in a process of its own, whose peak includes Python, both graphs and the previous embedding."""
    embed = partial(hope, proximity=proximity_named(name))
    embed(earlier[:1000, :1000])
    cold_seconds, cold = timed(embed, earlier)
    cold_peak, reports = peak_memory(), [time.perf_counter()]
    seconds, warm = timed(embed, graph, previous=cold, progress=lambda *_: reports.append(time.perf_counter()))
    silence = np.diff([*reports, time.perf_counter()]).max()
    error_seconds, _ = timed(approximation_error, graph, warm)
    print(
        f"{graph.shape[0]:,} nodes: cold {cold_seconds:.2f} s, {cold_peak / 1e9:.2f} GB; "
        f"warm {seconds:.2f} s, {peak_memory() / 1e9:.2f} GB, at most {silence:.2f} s between reports; "
        f"error estimate {error_seconds:.2f} s",
        flush=True,
    )


def kernel_rates(graph):
    nodes, space = graph.shape[0], LocalSpace(graph.shape[0], np.float32)
    buffers = np.ones((thread_count(), 2, 1 << 26), np.float32)
    seconds, _ = median_time(lambda: in_parallel(lambda pair: np.copyto(*pair), buffers), 5)
    print(f"  copying 256 MiB on each thread: {buffers.nbytes / seconds / 1e9:.0f} GB/s, read plus written")
    a, wide = space.sparse(graph), space.signs(80, 0)
    for width in (16, 80):
        x, y, small = space.signs(width, 1), space.signs(width, 2), np.ones((80, width))
        seconds, _ = median_time(lambda x=x, y=y: space.compute(a @ x, over=y), 5)
        moved = graph.nnz * (8 + 4 * width) + nodes * (8 + 4 * width)
        dense_seconds, _ = median_time(lambda y=y, small=small: space.compute(wide @ small, over=y), 5)
        print(
            f"  {width} columns: sparse product {seconds * 1e3:.1f} ms, {graph.nnz / seconds / 1e6:.0f}M edges/s, "
            f"{moved / seconds / 1e9:.0f} GB/s; combination {160 * nodes * width / dense_seconds / 1e9:.0f} GFLOP/s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[100_000, 300_000, 1_000_000])
    parser.add_argument("--proximity", default="katz")
    options = parser.parse_args()
    for nodes in options.nodes:
        pairs = edge_stream(f"synthetic-{nodes}")
        earlier, graph = graphs.adjacency(pairs[: len(pairs) * 999 // 1000]), graphs.adjacency(pairs)
        process = multiprocessing.get_context("spawn").Process(target=solve, args=(earlier, graph, options.proximity))
        process.start()
        process.join()
        kernel_rates(graph)


if __name__ == "__main__":
    main()
