"""Growing graphs and timing, for the RaDE and ambiguity benchmarks."""

import time

import numpy as np

from hoped.synthetic import social_graph
from tests.support import graphs


def stream(name):
    """Distinct edges in order of arrival, with nodes numbered as they appear. A graph without times is shuffled."""
    if name == "synthetic":
        return social_graph(100_000, 1_000_000).pairs
    if name == "mathoverflow":
        rows = graphs.rows(name)
        pairs = rows[np.argsort(rows[:, 2], kind="stable"), :2].astype(np.int64)
    else:
        pairs = np.random.default_rng(0).permutation(graphs.edges(name))
    first = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)[1]
    return graphs.numbered(pairs[np.sort(first)])[0]


def snapshots(pairs, growth, steps):
    """`steps` + 1 matrices, each with `growth` more edges than the one before. The last has them all."""
    return [graphs.adjacency(pairs[: round(len(pairs) / (1 + growth) ** back)]) for back in range(steps, -1, -1)]


def timed(function, *args, **settings):
    """The seconds that the call took, and its result."""
    start = time.perf_counter()
    result = function(*args, **settings)
    return time.perf_counter() - start, result


def print_row(*cells):
    print(
        "| "
        + " | ".join(f"{cell:.3f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )
